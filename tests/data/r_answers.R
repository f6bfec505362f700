# Writes two_stage.csv, a sample of the example's ACS households, and what R survey makes of it, in
# r_answers.json and r_more.json. From the top of the checkout: Rscript tests/data/r_answers.R
suppressMessages({library(survey); library(jsonlite)})
set.seed(1)
frame <- read.csv("examples/data/acs_frame.csv.gz", colClasses = c(tract = "character"))
frame$county <- substr(frame$tract, 1, 5)
frame$households <- ave(frame$id, frame$zone, FUN = length)

# In each of two counties 20 zones, and in each zone up to 8 households. A tenth have no `reported`.
frame <- frame[frame$county %in% names(sort(-table(frame$county)))[1:2], ]
frame$zones <- ave(frame$zone, frame$county, FUN = function(z) length(unique(z)))
pick <- function(x, n) x[sample.int(length(x), min(n, length(x)))]
zones <- unlist(tapply(frame$zone, frame$county, function(z) pick(unique(z), 20)))
drawn <- frame[frame$zone %in% zones, ]
drawn <- drawn[sort(unlist(tapply(seq_len(nrow(drawn)), drawn$zone, pick, 8))), ]
drawn$weight <- drawn$zones / 20 * pmax(drawn$households / 8, 1)
drawn$reported <- ifelse(runif(nrow(drawn)) < 0.1, NA, drawn$income)
drawn$inverse_persons <- 1 / drawn$persons
write.csv(drawn, "tests/data/two_stage.csv", row.names = FALSE, na = "", quote = FALSE)
drawn <- read.csv("tests/data/two_stage.csv", stringsAsFactors = TRUE)

designs <- list(
  plain = list(r = svydesign(~1, weights = ~weight, data = drawn), ours = list(weight = "weight")),
  clusters = list(
    r = svydesign(~zone, strata = ~county, weights = ~weight, data = drawn),
    ours = list(weight = "weight", strata = "county", cluster = "zone")),
  stages = list(
    r = svydesign(~zone + id, strata = ~county, weights = ~weight, fpc = ~zones + households, data = drawn),
    ours = list(weight = "weight", strata = "county", cluster = "zone", fpc = c("zones", "households"))))

counts <- function(x) as.list(table(x))
margins <- list(tenure = counts(frame$tenure), size = counts(frame$size))
mixed <- list(tenure = counts(frame$tenure), persons = sum(frame$persons))
crossed <- list(`tenure*size` = counts(paste(frame$tenure, frame$size, sep = "*")),
                head_age = counts(frame$head_age), tenure = counts(frame$tenure))
weighting <- function(formula, targets, ours, ...) list(
  ours = c(ours, list(targets = targets)),
  apply = function(design) calibrate(
    design, formula, colSums(model.matrix(formula, frame)), epsilon = 1e-12, maxit = 200, ...))
weightings <- list(
  none = list(ours = list(method = "none"), apply = identity),
  chi2 = weighting(~tenure + persons, mixed, list(method = "chi2")),
  q = weighting(~tenure + persons, mixed, list(method = "chi2", q = "inverse_persons"), variance = drawn$persons),
  raking = weighting(~tenure + size, margins, list(method = "raking"), calfun = "raking"),
  crossed = weighting(~tenure * size + head_age, crossed, list(method = "raking"), calfun = "raking"),
  logit = weighting(~tenure + persons, mixed, list(method = "logit", bounds = c(0.3, 2.5)),
                    calfun = "logit", bounds = c(0.3, 2.5)),
  truncated = weighting(~tenure + size, margins, list(method = "chi2", bounds = c(0.54, 1.02)), bounds = c(0.54, 1.02)),
  shared = weighting(~tenure + persons, mixed, list(method = "chi2", same_within = "zone"), aggregate.stage = 1))

answer <- function(design, replicated, df = degf(design)) {
  rows <- list()
  add <- function(statistic, variable, result, level = NA, tenure = NA, ...) rows[[length(rows) + 1]] <<-
    data.frame(statistic, variable, level, tenure, estimate = c(coef(result)), se = c(SE(result)), ..., row.names = NULL)
  effect <- !replicated && is.null(design$postStrata)
  deff_of <- function(result) if (effect) c(deff(result)) else NA
  total <- svytotal(~income, design, deff = effect)
  add("total", "income", total, deff = deff_of(total))
  mean <- svymean(~income, design, deff = effect)
  ends <- confint(mean, df = df)
  add("mean", "income", mean, deff = deff_of(mean), lower = ends[1], upper = ends[2])
  add("mean", "reported", svymean(~reported, design, na.rm = TRUE))
  add("ratio", "income/persons", svyratio(~income, ~persons, design))
  add("mean", "income", svyby(~income, ~tenure, design, svymean), tenure = levels(drawn$tenure))
  add("total", "income", svyby(~income, ~tenure, design, svytotal), tenure = levels(drawn$tenure))
  add("proportion", "vehicles", svymean(~vehicles, design), level = levels(drawn$vehicles))
  if (!replicated) {
    share <- svyciprop(~I(dwelling == "single"), design, method = "xlogit")
    add("proportion", "dwelling", share, "single", lower = confint(share)[1], upper = confint(share)[2])
    cuts <- svyquantile(~income, design, c(0.25, 0.5))
    add("quantile", "income", cuts, c("0.25", "0.5"), lower = confint(cuts)[, 1], upper = confint(cuts)[, 2])
  }
  do.call(c, lapply(rows, function(part) lapply(split(part, seq_len(nrow(part))), function(row) Filter(Negate(is.na), as.list(row)))))
}

cases <- list()
for (d in names(designs)) for (w in names(weightings)) {
  if (w == "shared" && d == "plain") next
  weighted <- weightings[[w]]$apply(designs[[d]]$r)
  cases[[paste(d, w, sep = "-")]] <- list(
    calibrate = c(designs[[d]]$ours, weightings[[w]]$ours), variance = "linearized",
    squares = sum(weights(weighted)^2), estimates = unname(answer(weighted, FALSE)))
}
for (w in c("none", "chi2", "raking", "logit")) {
  weighted <- weightings[[w]]$apply(as.svrepdesign(designs$clusters$r, type = "JKn"))
  cases[[paste("jackknife", w, sep = "-")]] <- list(
    calibrate = c(designs$clusters$ours, weightings[[w]]$ours), variance = "jackknife",
    squares = sum(weights(weighted, "sampling")^2), estimates = unname(answer(weighted, TRUE, degf(designs$clusters$r))))
}
lines <- sprintf('"%s": %s', names(cases), vapply(cases, toJSON, "", auto_unbox = TRUE, digits = I(12)))
writeLines(c(sprintf('{"source": "R survey %s", "cases": {', packageVersion("survey")), paste(lines, collapse = ",\n"), "}}"),
           "tests/data/r_answers.json")

# Subpopulations, differences, strata of one unit, and replicate weights supplied in the file.
row <- function(result) list(estimate = unname(c(coef(result))), se = unname(c(SE(result))))
raked <- weightings$raking$apply(designs$stages$r)
gap <- function(design, f, ...) svycontrast(svyby(~income, ~dwelling, design, f, covmat = TRUE, ...), c(single = 1, multi = -1))
more <- list(
  where = row(svymean(~income, subset(raked, persons > 1 & head_age != "65+"))),
  difference = row(gap(designs$stages$r, svymean)),
  replicated_difference = row(gap(weightings$raking$apply(as.svrepdesign(designs$clusters$r, type = "JKn")), svymean)))
drawn$stratum <- ifelse(drawn$zone %in% unique(drawn$zone)[1:2], drawn$zone, drawn$county)
for (rule in c("certainty", "adjust", "average")) {
  options(survey.lonely.psu = rule)
  more[[rule]] <- row(svytotal(~income, svydesign(~zone, strata = ~stratum, weights = ~weight, data = drawn)))
}
# Made-up replicate weights that Python can make too, about one in twenty of them negative.
made <- drawn$weight * (1 + 1.01 * sin(outer(seq_len(nrow(drawn)), 1:20, function(i, r) i * i * r + r)))
for (type in c("ACS", "bootstrap", "Fay")) for (w in c("none", "chi2", "raking")) {
  # R's linear calibration takes the weights' square roots, so here it is done by its formula.
  x <- model.matrix(~tenure + persons, drawn)
  linear <- function(d) if (w != "chi2") d else
    c(d * (1 + x %*% solve(crossprod(x, d * x), colSums(model.matrix(~tenure + persons, frame)) - colSums(d * x))))
  supplied <- suppressWarnings(svrepdesign(data = drawn, weights = linear(drawn$weight), repweights = apply(made, 2, linear),
                                           type = type, rho = if (type == "Fay") 0.3, mse = type == "ACS"))
  if (w == "raking") supplied <- rake(supplied, list(~tenure, ~size), list(xtabs(~tenure, frame), xtabs(~size, frame)), list(maxit = 500, epsilon = 1e-13))
  more[[paste(type, w, sep = "-")]] <- row(svymean(~income, supplied))
}
writeLines(toJSON(more, auto_unbox = TRUE, digits = I(12), pretty = TRUE), "tests/data/r_more.json")
