# One draw by R sampling: sample.R METHOD FRAME.csv n
suppressMessages(library(sampling))
arguments <- commandArgs(TRUE)
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "timing.R"))
x <- as.matrix(read.csv(arguments[2]))
n <- as.numeric(arguments[3])
set.seed(1)
if (arguments[1] == "pps") {
  report(seconds = best_time(function() UPmaxentropy(inclusionprobabilities(x[, 1], n)))$seconds)
} else {
  p <- rep(n / nrow(x), nrow(x))
  runs <- replicate(5, simplify = FALSE, best_time(function() samplecube(cbind(p, x), p, comment = FALSE, method = 2)))
  misses <- sapply(runs, function(run) max(abs(colSums(x * round(run$value) / p) / colSums(x) - 1)))
  report(seconds = min(sapply(runs, `[[`, "seconds")), imbalance = mean(misses))
}
