# Weighted three-group fits by mirt, on data simulated here. Run in this directory: Rscript item_models.R
suppressMessages(library(mirt))
set.seed(20)

student_count <- 400
countries <- c("A", "B", "C")
max_score <- c(rep(1, 8), 2, 3)
multiple_choice_items <- 1:4
item_names <- sprintf("Q%02d", seq_along(max_score))
slope <- c(1.6, 1.3, 1.8, 1.5, 0.8, 1.2, 1.0, 1.4, 0.9, 0.7)
difficulty <- c(0.5, 0.1, 0.9, 0.3, -1.2, -0.6, 0.8, -0.2, 0, 0.2)

country <- rep(countries, each = student_count)
ability <- rnorm(length(country), rep(c(0, 0.6, -0.5), each = student_count), rep(c(1, 0.8, 1.2), each = student_count))
scores <- sapply(seq_along(max_score), function(item) {
  steps <- difficulty[item] + 0.7 * (seq_len(max_score[item]) - (max_score[item] + 1) / 2)
  odds <- exp(slope[item] * sweep(outer(ability, 0:max_score[item]), 2, c(0, cumsum(steps))))
  item_scores <- apply(odds, 1, function(row) sample.int(length(row), 1, prob = row) - 1)
  if (item %in% multiple_choice_items) item_scores <- pmax(item_scores, rbinom(length(item_scores), 1, 0.2))
  replace(item_scores, runif(length(item_scores)) < 0.12, NA)
})
colnames(scores) <- item_names
weight <- round(exp(rnorm(length(country), 0.2 * ability, 0.4)) * rep(c(10, 40, 5), each = student_count), 1)
senate_weight <- 5000 * weight / ave(weight, country, FUN = sum)

write.csv(data.frame(country, weight, scores), "responses.csv", row.names = FALSE, na = "", quote = FALSE)
format <- ifelse(seq_along(item_names) %in% multiple_choice_items, "mc", "cr")
write.csv(data.frame(item = item_names, format, max_score), "items.csv", row.names = FALSE, quote = FALSE)

fit_irf <- function(irf) {
  types <- if (irf == "1pl") "Rasch" else ifelse(max_score > 1, "gpcm", "2PL")
  if (irf == "3pl") types[multiple_choice_items] <- "3PL"
  call_mirt <- function(...) multipleGroup(
    scores, 1, country, itemtype = types, survey.weights = senate_weight, quadpts = 61, TOL = 1e-7, verbose = FALSE,
    invariance = c(item_names, "free_means", "free_var"), technical = list(NCYCLES = 20000, theta_lim = c(-8, 8)), ...
  )
  values <- call_mirt(pars = "values")
  if (irf == "3pl") {
    is_guessing <- values$name == "g" & values$est
    values$prior.type[is_guessing] <- "norm"
    values$prior_1[is_guessing] <- -1.4
    values$prior_2[is_guessing] <- 1
  }
  model <- call_mirt(pars = values)
  stopifnot(extract.mirt(model, "converged"))
  coefficients <- coef(model, simplify = TRUE, IRTpars = TRUE)
  means <- sapply(coefficients, function(group) group$means)
  variances <- sapply(coefficients, function(group) group$cov)
  pooled_mean <- mean(means)
  pooled_sd <- sqrt(mean(variances) + mean((means - pooled_mean)^2))
  unit <- if (irf == "1pl") 1 else pooled_sd
  items <- coefficients[[1]]$items
  steps <- (cbind(ifelse(max_score > 1, items[, "b1"], items[, "b"]), items[, c("b2", "b3")]) - pooled_mean) / unit
  list(
    groups = data.frame(irf, country = countries, mean = 500 + 100 * (means - pooled_mean) / pooled_sd,
                        sd = 100 * sqrt(variances) / pooled_sd, log_likelihood = extract.mirt(model, "logLik")),
    items = data.frame(irf, item = item_names, slope = items[, "a"] * unit, step_1 = steps[, 1], step_2 = steps[, 2],
                       step_3 = steps[, 3], guessing = ifelse(items[, "g"] > 0, items[, "g"], NA))
  )
}

fits <- lapply(c("1pl", "2pl", "3pl"), fit_irf)
for (table in c("groups", "items")) {
  rows <- do.call(rbind, lapply(fits, `[[`, table))
  rows[] <- lapply(rows, function(column) if (is.numeric(column)) round(column, 5) else column)
  write.csv(rows, paste0("mirt_", table, ".csv"), row.names = FALSE, na = "", quote = FALSE)
}
cat("mirt", as.character(packageVersion("mirt")), "\n")
