# The graphical lasso at one penalty: Rscript glassofast.R CORRELATIONS.bin PENALTY PRECISION.bin
# The files hold square matrices of doubles. Prints the median CPU seconds of up to five solutions.

library(glassoFast)

args <- commandArgs(trailingOnly = TRUE)
p <- sqrt(file.size(args[1]) / 8)
correlations <- matrix(readBin(args[1], "double", p * p), p)
penalty <- as.numeric(args[2]) * (1 - diag(p))
times <- c()
while (length(times) < 5 && sum(times) < 1) {
  times <- c(times, sum(system.time(fit <- glassoFast(correlations, penalty))[c("user.self", "sys.self")]))
}
writeBin(as.vector(fit$wi), args[3])
cat(sprintf('{"cpu": %.4f}\n', median(times)))
