# Learn a Bayesian network with bnlearn: Rscript directed.R METHOD DATA.csv EDGES.csv
#
# METHOD is pc, tabu or mmhc. Tests use alpha = 0.01 and scores are BIC; the rest is default.
# Data are discrete unless a column holds fractions. Writes the CPDAG in the format of
# scoring.py and prints the CPU seconds of the fit last.

suppressPackageStartupMessages(library(bnlearn))

methods <- list(
  pc = function(data) pc.stable(data, alpha = 0.01),
  tabu = tabu,
  mmhc = function(data) mmhc(data, restrict.args = list(alpha = 0.01))
)

args <- commandArgs(trailingOnly = TRUE)
data <- read.csv(args[2], check.names = FALSE)
continuous <- any(vapply(data, function(x) is.double(x) && any(x != round(x)), logical(1)))
data[] <- lapply(data, if (continuous) as.double else factor)

time <- system.time(graph <- methods[[args[1]]](data))

# PC returns its own estimate of the CPDAG. bnlearn lists an undirected edge in both directions.
if (args[1] != "pc") graph <- cpdag(graph)
arrows <- directed.arcs(graph)
lines <- undirected.arcs(graph)
lines <- lines[lines[, 1] < lines[, 2], , drop = FALSE]
edges <- data.frame(
  source = c(arrows[, 1], lines[, 1]),
  target = c(arrows[, 2], lines[, 2]),
  directed = rep(c("true", "false"), c(nrow(arrows), nrow(lines)))
)
write.csv(edges, args[3], row.names = FALSE)
cat(sprintf('{"cpu": %.3f}\n', time[["user.self"]] + time[["sys.self"]]))
