# bnlearn on a given network: Rscript networks.R sample|fit NETWORK.bif ROWS, or copy NETWORK.bif COPY.bif
#
# Prints the median CPU seconds of three draws, or of three fits to one draw. `copy` reads and writes a file.

suppressPackageStartupMessages(library(bnlearn))

cpu <- function(work) median(replicate(3, sum(system.time(work())[c("user.self", "sys.self")])))

args <- commandArgs(trailingOnly = TRUE)
network <- read.bif(args[2])
set.seed(1)
seconds <- switch(
  args[1],
  sample = cpu(function() rbn(network, as.integer(args[3]))),
  fit = {
    data <- rbn(network, as.integer(args[3]))
    graph <- bn.net(network)
    cpu(function() bn.fit(graph, data, method = "bayes"))
  },
  copy = cpu(function() write.bif(args[3], network))
)
cat(sprintf("%.4f\n", seconds))
