# Statistics of plausible values by survey and mitools, on data drawn here.
# Run in this directory: Rscript official_statistics.R
suppressMessages({ library(survey); library(mitools) })
set.seed(16)

draw_group <- function(country, cycle, mean, zone_count) {
  school <- rep(seq_len(2 * zone_count), sample(5:12, 2 * zone_count, replace = TRUE))
  count <- length(school)
  sex <- sample(c(1, 2, NA), count, replace = TRUE, prob = c(0.48, 0.48, 0.04))
  ability <- mean + rnorm(2 * zone_count, 0, 40)[school] + 15 * (sex %in% 1) + 70 * (rgamma(count, 4) - 4) / 2
  values <- round(ability + matrix(rnorm(3 * count, 0, 30), count), 1)
  data.frame(country, cycle, sex, zone = (school + 1) %/% 2, half = school %% 2,
    weight = round(exp(rnorm(count, 3, 0.5)), 2), pv = values)
}
students <- rbind(draw_group("A", 2015, 510, 12), draw_group("B", 2015, 460, 9), draw_group("A", 2019, 495, 10))
write.csv(students, "official_students.csv", row.names = FALSE, quote = FALSE, na = "")

# The paired jackknife with mirror replicates, as TIMSS uses it.
build_design <- function(group) {
  build_factors <- function(half) sapply(unique(group$zone), function(h) ifelse(group$zone == h, 2 * half, 1))
  factors <- cbind(build_factors(group$half), build_factors(1 - group$half))
  svrepdesign(data = group, weights = ~weight, repweights = factors, combined.weights = FALSE,
    type = "other", scale = 0.5, rscales = rep(1, ncol(factors)), mse = TRUE)
}
estimate_quantile <- function(probability) function(design)
  svyquantile(~y, design, probability, qrule = "math", interval.type = "quantile", return.replicates = TRUE)
estimators <- list(
  mean = function(design) svymean(~y, design, return.replicates = TRUE),
  sd = function(design) svycontrast(svymean(~y + square, design, return.replicates = TRUE), quote(sqrt(square - y^2))),
  p10 = estimate_quantile(0.1), p75 = estimate_quantile(0.75),
  below_475 = function(design) svymean(~below, design, return.replicates = TRUE)
)
combine <- function(estimates, variances) {
  result <- MIcombine(as.list(estimates), lapply(variances, as.matrix))
  data.frame(estimate = unname(coef(result)), se = sqrt(drop(vcov(result))))
}

rows <- NULL
for (group in split(students, ~ country + cycle, drop = TRUE)) {
  designs <- lapply(1:3, function(m) {
    group$y <- group[[paste0("pv.", m)]]
    build_design(transform(group, square = y^2, below = 100 * (y < 475)))
  })
  add_row <- function(statistic, subgroup, fits) rows <<- rbind(rows, data.frame(
    country = group$country[1], cycle = group$cycle[1], statistic, subgroup,
    combine(sapply(fits, function(fit) unname(coef(fit))), sapply(fits, function(fit) unname(SE(fit))^2))))
  for (name in names(estimators)) {
    add_row(name, "all", lapply(designs, estimators[[name]]))
    add_row(name, "girls", lapply(designs, function(design) estimators[[name]](subset(design, sex %in% 1))))
  }
  add_row("mean", "girls - boys", lapply(designs, function(design)
    svycontrast(svyby(~y, ~sex, subset(design, !is.na(sex)), svymean, covmat = TRUE), c(1, -1))))
}
write.csv(rows, "survey_statistics.csv", row.names = FALSE, quote = FALSE)
cat("survey", format(packageVersion("survey")), "mitools", format(packageVersion("mitools")), "\n")
