import pytest

from dgm.cluster.slurm.commands import Controller, Unanswered, named_clusters
from dgm.cluster.slurm.states import CANCELLED, Outlook, SlurmJob, why_stopped
from workflows.cluster.wrappers import wrapped

REASONS = {
    Outlook.HOPELESS: "QOSMinMemory,QOSMinGRES,QOSMaxCpuPerNode,AssocMaxMemPerNode,QOSNotAllowed,"
    "AccountNotAllowed,InvalidQOS,PartitionTimeLimit,QOSMaxWallDurationPerJobLimit,AssocMaxCpuPerJobLimit",
    Outlook.ENLARGE: "QOSMinCpuNotSatisfied,MaxMemPerLimit",
    Outlook.RESUBMIT: "JobHoldMaxRequeue,launch failed requeued held",
    Outlook.WAIT: "None,Priority,Resources,Dependency,BeginTime,JobHeldUser,QOSMaxJobsPerUserLimit,"
    "QOSMaxNodePerUserLimit,AssocGrpCPURunMinutesLimit,MaxCpuPerAccount,JobArrayTaskLimit,ReqNodeNotAvail",
}


@pytest.mark.parametrize("outlook", REASONS)
def test_each_reason_for_waiting_has_its_outlook(outlook):
    for reason in REASONS[outlook].split(","):
        job = SlurmJob("7", "name", "PENDING", "main", reason)
        assert job.outlook is outlook and f"({reason}). " in job.explain(), reason


def test_one_partitions_refusal_does_not_speak_for_the_others():
    assert SlurmJob("7", "name", "PENDING", "long,short", "PartitionTimeLimit").outlook is Outlook.WAIT


@pytest.mark.parametrize(
    "complaint",
    [
        "Rate limit exceeded, please retry momentarily",
        "Received zero length message",
        "Failed to send entire message",
        "Unable to connect to database",
    ],
)
def test_a_broken_conversation_is_no_refusal(tmp_path, complaint):
    sbatch = f'echo "sbatch: error: Batch job submission failed: {complaint}" >&2; exit 1'
    with wrapped(tmp_path, sbatch=sbatch), pytest.raises(Unanswered):
        Controller(0).submit("", [])


def test_the_configuration_outranks_slurms_variables(tmp_path, monkeypatch):
    for name in ("SBATCH_MEM_PER_NODE", "SBATCH_PARTITION", "SBATCH_ACCOUNT"):
        monkeypatch.setenv(name, "1")
    with wrapped(tmp_path, sbatch='echo "7$SBATCH_MEM_PER_NODE$SBATCH_PARTITION;$SBATCH_ACCOUNT"; exit'):
        controller = Controller(0)
        assert controller.submit("#SBATCH -p a\n#SBATCH --mem=1G", []) == "7" and controller.clusters == "1"


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("", CANCELLED),
        (" DUE to SIGNAL Terminated", CANCELLED),
        (" DUE TO TIME LIMIT", "time limit"),
        (" DUE TO PREEMPTION", "preemption"),
        (" DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS", "node failure"),
    ],
)
def test_a_log_tells_scancel_from_other_endings(ending, cause):
    assert (
        why_stopped(f"slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-02T03:04:05{ending} ***")
        == cause
    )
    assert why_stopped("Killed") is None


@pytest.mark.parametrize("directive", ["-M far", "-Mfar", "--clusters=far", "--cluster far", "-q a -M far"])
def test_a_script_names_its_cluster(directive):
    assert named_clusters(f"#!/bin/sh\n#SBATCH --mem=1M\n#SBATCH {directive}\necho -M near") == "far"
