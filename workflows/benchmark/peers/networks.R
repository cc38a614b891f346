# bnlearn on a given network: Rscript networks.R sample|fit NETWORK.bif ROWS
#
# Prints the median CPU seconds of five draws, or of five fits to one draw.

suppressPackageStartupMessages(library(bnlearn))

args <- commandArgs(trailingOnly = TRUE)
network <- read.bif(args[2])
graph <- bn.net(network)
set.seed(1)
draw <- function() rbn(network, as.integer(args[3]))
data <- draw()
work <- switch(args[1], sample = draw, fit = function() bn.fit(graph, data, method = "bayes"))
cat(sprintf('{"cpu": %.4f}\n', median(replicate(5, sum(system.time(work())[c("user.self", "sys.self")])))))
