# The comparison loop in R survey: compare.R FRAME REPLICATES. Reading the frame is not timed.
suppressMessages(library(survey))
arguments <- commandArgs(TRUE)
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "timing.R"))
frame <- read.csv(arguments[1], stringsAsFactors = TRUE)[c("workers", "tenure", "vehicles", "income")]
replicates <- as.integer(arguments[2])
margins <- ~workers + tenure + vehicles
totals <- colSums(model.matrix(margins, frame))
frame$N <- nrow(frame)
set.seed(1)

loop <- function() replicate(replicates, {
  design <- svydesign(~1, fpc = ~N, data = frame[sample.int(nrow(frame), 1000), ])
  weighted <- list(design, calibrate(design, margins, totals),
                   calibrate(design, margins, totals, calfun = "raking", epsilon = 1e-8))
  vapply(weighted, function(one) {
    found <- svymean(~income, one)
    c(coef(found), SE(found))
  }, numeric(2))
})
best <- best_time(loop)
report(seconds = best$seconds / replicates, rmse = sqrt(rowMeans((best$value[1, , ] - mean(frame$income))^2)))
