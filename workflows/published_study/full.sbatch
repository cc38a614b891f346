#!/bin/sh
# The full study, one task per data set. From the checkout, with dgm's environment active:
#   sbatch workflows/published_study/full.sbatch FOLDER
#SBATCH --job-name=dgm-study
#SBATCH --array=0-59
#SBATCH --cpus-per-task=2
#SBATCH --mem=2G
#SBATCH --time=3:00:00
#SBATCH --requeue

exec python -m workflows.published_study --full --out "${1:?Name a folder for the study}" --task "$SLURM_ARRAY_TASK_ID"
