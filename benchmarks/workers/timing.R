# Processor seconds of the best run. R's clock ticks in milliseconds, so quick calls are batched.
best_time <- function(call) {
  used <- function(repeats) sum(system.time(for (k in seq_len(repeats)) value <<- call())[1:2]) / repeats
  value <- NULL
  times <- used(1)
  if (times < 3) for (k in 1:3) times <- c(times, used(ceiling(0.2 / max(times[1], 0.005))))
  list(seconds = min(times), value = value)
}

report <- function(...) {
  peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
  figures <- list(..., megabytes = as.numeric(gsub("\\D", "", peak)) / 1024)
  cat(jsonlite::toJSON(figures, auto_unbox = TRUE, digits = NA), "\n")
}
