# Time R survey on one workload: calibrate.R METHOD ROUTE FOLDER. As calibrate.py; svydesign is not timed.
suppressMessages({library(survey); library(jsonlite)})
arguments <- commandArgs(TRUE)
method <- arguments[1]; route <- arguments[2]; path <- function(name) file.path(arguments[3], name)
source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "timing.R"))

targets <- fromJSON(path("targets.json"), simplifyMatrix = FALSE)
read <- function(name, what, size) readBin(path(name), what, file.size(path(name)) / size, size)
d <- read("design.f8", "double", 8)
codes <- matrix(read("codes.i4", "integer", 4), length(d))
numerics <- matrix(read("numerics.f8", "double", 8), length(d))
data <- data.frame(d)
for (j in seq_len(ncol(codes))) data[[paste0("m", j)]] <- factor(codes[, j])
for (j in seq_len(ncol(numerics))) data[[paste0("x", j)]] <- numerics[, j]
design <- svydesign(~1, weights = ~d, data = data)
given <- matrix(read("replicates.f8", "double", 8), length(d))
if (ncol(given)) design <- svrepdesign(data = data, weights = ~d, repweights = given, type = "bootstrap")
variables <- names(data)[-1]
totals <- c(sum(targets$margins[[1]]), unlist(lapply(targets$margins, `[`, -1)), unlist(targets$totals))

weights <- function(design) if (ncol(given)) cbind(stats::weights(design, "sampling"), stats::weights(design, "analysis")) else stats::weights(design)
call <- if (route == "rake") {
  tables <- Map(function(name, totals) setNames(data.frame(levels(data[[name]]), totals), c(name, "Freq")),
                variables, targets$margins)
  function() weights(rake(design, lapply(variables, reformulate), tables, list(maxit = 200, epsilon = 1e-8 * min(totals) / totals[1])))
} else {
  bounds <- if (method == "logit") c(0.3, 3) else c(-Inf, Inf)
  function() weights(calibrate(design, reformulate(variables), totals, calfun = method, bounds = bounds,
                               epsilon = 1e-8, sparse = route == "sparse", compress = FALSE))
}
best <- best_time(call)
writeBin(as.numeric(best$value), path("weights.f8"))
report(seconds = best$seconds)
