# Conditional estimates and Andersen's tests from eRm and psychotools, on simulated partial credit data.
library(eRm)
library(psychotools)
set.seed(11)

steps <- list(-1.2, c(-0.6, 0.4), 0.3, c(0.5, -0.2, 1.1), -0.4, 0.9, c(-1, 0.8), 0)
country <- rep(c("A", "B", "C"), each = 300)
ability <- rnorm(900, rep(c(-0.4, 0, 0.5), each = 300))
scores <- sapply(seq_along(steps), function(item) {
  shifted <- ability + 0.6 * (item == 3 & country == "B")
  sapply(shifted, function(theta) {
    sample(0:length(steps[[item]]), 1, prob = exp(cumsum(c(0, theta - steps[[item]]))))
  })
})
colnames(scores) <- paste0("i", 1:8)
booklet <- rep(1:3, 300)
write.csv(data.frame(country, booklet, scores), "conditional_responses.csv", row.names = FALSE, quote = FALSE)

rotated <- (scores > 0) + 0
rotated[booklet == 1, 1:2] <- NA
rotated[booklet == 2, 4:5] <- NA
rotated[booklet == 3, 7:8] <- NA

values <- list()
record_value <- function(design, name, value) values[[length(values) + 1]] <<- data.frame(design, name, value = unname(value))

record_estimates <- function(design, model, threshold_counts) {
  # From the sums of an item's first thresholds, the very first being 0, to thresholds with mean 0.
  contrasts <- diag(sum(threshold_counts))
  for (row in which(sequence(threshold_counts) > 1)) contrasts[row, row - 1] <- -1
  contrasts <- scale(contrasts, scale = FALSE)[, -1]
  record_value(design, "log_likelihood", model$loglik)
  record_value(design, "threshold", drop(contrasts %*% coef(model)))
  record_value(design, "se", sqrt(diag(contrasts %*% vcov(model) %*% t(contrasts))))
}

record_estimates("complete", pcmodel(scores, reltol = 1e-14, maxit = 1000), lengths(steps))
test <- LRtest(PCM(scores), splitcr = "median")
record_value("complete", "score", c(test$LR, test$df))
test <- LRtest(PCM(scores), splitcr = country)
record_value("complete", "country", c(test$LR, test$df))

# The booklets are scored 0/1. Where items of unequal length are missing, psychotools 0.7.2 stops, and the
# likelihood of eRm 1.0.2 changes with the order of the columns; enumeration tests that case.
record_estimates("rotated", raschmodel(rotated, reltol = 1e-14, maxit = 1000), rep(1, 8))
test <- LRtest(RM(rotated), splitcr = country)
record_value("rotated", "country", c(test$LR, test$df))

# Kelderman's test of DIF is the gain from splitting the item into one for each country.
split_scores <- cbind(scores[, -2], sapply(c("A", "B", "C"), function(country_name) ifelse(country == country_name, scores[, 2], NA)))
record_value("complete", "dif_i2", 2 * (PCM(split_scores)$loglik - PCM(scores)$loglik))
write.csv(do.call(rbind, values), "conditional_values.csv", row.names = FALSE, quote = FALSE)
