# The graphical lasso at one penalty: Rscript one_glasso.R glasso|huge DATA.csv PENALTY PRECISION.bin
# Writes the precision matrix as doubles, and prints the CPU seconds of the solver alone.
args <- commandArgs(trailingOnly = TRUE)
correlation <- cor(read.csv(args[2]))
penalty <- as.numeric(args[3])
invisible(loadNamespace(args[1]))
time <- system.time(
  precision <- if (args[1] == "huge") {
    huge::huge(correlation, lambda = penalty, method = "glasso", verbose = FALSE)$icov[[1]]
  } else {
    glasso::glasso(correlation, penalty, penalize.diagonal = FALSE)$wi
  }
)
writeBin(as.vector(as.matrix(precision)), args[4])
cat(sprintf("%.3f\n", time[["user.self"]] + time[["sys.self"]]))
