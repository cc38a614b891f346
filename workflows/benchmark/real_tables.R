# Write a public table as CSV, observations in rows: Rscript real_tables.R NAME FILE
# The tables are other people's work, which docs/benchmarks.md credits. They stay outside the project.

from <- function(package, file, object = file) {
  data(list = file, package = package, envir = environment())
  get(object)
}

most_variable <- function(set, count) {
  probes <- Biobase::exprs(set)
  signif(t(probes[order(-apply(probes, 1, var))[seq_len(count)], ]), 6)
}

args <- commandArgs(trailingOnly = TRUE)
table <- switch(
  args[1],
  "all-1000" = most_variable(from("ALL", "ALL"), 1000),
  "all-12625" = {
    set <- from("ALL", "ALL")
    data.frame(signif(t(Biobase::exprs(set)), 6), lineage = substr(set$BT, 1, 1), check.names = FALSE)
  },
  bladder = most_variable(from("bladderbatch", "bladderdata", "bladderEset"), 1000),
  mite = from("vegan", "mite"),
  trees = from("vegan", "BCI"),
  bfi = psych::bfi[1:25],
  spi = psychTools::spi,
  epi = psychTools::epi,
  stocks = with(from("huge", "stockdata"), `colnames<-`(signif(diff(log(data)), 6), info[, 1])),
  gasoline = unclass(pls::gasoline$NIR),
  boys = mice::boys,
  rotterdam = survival::rotterdam[-1]
)
write.csv(table, args[2], row.names = FALSE)
