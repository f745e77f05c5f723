# Writes second_variable_responses.csv and second_variable_values.csv. Run it in this directory.
# Columns O1 to O8 have omissions (9), and T1 to T8 are three testlets and one single item.
suppressMessages({library(mirt); library(TAM); library(sirt)})
set.seed(1)
student_count <- 2000
ability <- rnorm(student_count)
propensity <- 1.6 * (0.5 * ability + sqrt(0.75) * rnorm(student_count))
draw_responses <- function(logits) 1 * (matrix(runif(8 * student_count), student_count) < plogis(logits))
expand_by_item <- function(values) matrix(values, student_count, 8, byrow = TRUE)
omission_responses <- draw_responses(1.3 * ability + expand_by_item(seq(-1.2, 1.2, length.out = 8)))
has_responded <- draw_responses(propensity + expand_by_item(c(1, 2, 0.5, 1.5)) + 1.5 * omission_responses)
omission_responses[has_responded == 0] <- 9
unit <- c(1, 1, 1, 2, 2, 3, 3, 4)
effects <- matrix(rnorm(4 * student_count), student_count)[, unit] * expand_by_item(c(1.1, 0.8, 1, 0)[unit])
testlets <- draw_responses(outer(ability, rep(c(1.2, 1.6), 4)) + expand_by_item(seq(-1, 1, length.out = 8)) + effects)
colnames(omission_responses) <- paste0("O", 1:8)
colnames(testlets) <- paste0("T", 1:8)
write.csv(cbind(omission_responses, testlets), "second_variable_responses.csv", row.names = FALSE, quote = FALSE)

build_rows <- function(model, ...) {
  parts <- list(...)
  data.frame(model, parameter = rep(names(parts), lengths(parts)), value = round(unlist(parts), 4))
}
compute_moments <- function(covariance) c(sqrt(diag(covariance)), cov2cor(covariance)[1, 2])

augmented_responses <- cbind(ifelse(omission_responses == 9, NA, omission_responses), has_responded)
colnames(augmented_responses) <- paste0("I", 1:16)
propensity_fit <- tam.mml(augmented_responses, Q = diag(2)[rep(1:2, each = 8), ], verbose = FALSE,
               control = list(nodes = seq(-8, 8, length.out = 25), conv = 1e-5, convD = 1e-5))
grid <- seq(-8, 8, length.out = 21)
invisible(capture.output(mislevy_wu_fit <- rasch.mml2(ifelse(omission_responses == 9, 2, omission_responses), irtmodel = "missing1",
  est.delta = rep(1, 8), theta.k = grid, mu.fixed = cbind(1:2, 0),
  mmliter = 1500, glob.conv = 1e-5, parm.conv = 1e-5, progress = FALSE)))
equal_loadings <- mirt.model("G = 1-8\nCONSTRAIN = (1-3, a2), (4-5, a3), (6-7, a4)")
bifactor <- bfactor(as.data.frame(testlets), c(unit[-8], NA), equal_loadings, quadpts = 31, TOL = 1e-5, verbose = FALSE)
items <- coef(bifactor, simplify = TRUE)$items

write.csv(rbind(
  build_rows("propensity", difficulty = propensity_fit$xsi$xsi[1:8], response_intercept = -propensity_fit$xsi$xsi[9:16],
         moments = compute_moments(propensity_fit$variance), log_likelihood = -propensity_fit$deviance / 2),
  build_rows("mislevy-wu", difficulty = mislevy_wu_fit$item$b, response_intercept = -mislevy_wu_fit$item$beta, delta = mislevy_wu_fit$item$delta.miss,
         moments = compute_moments(mislevy_wu_fit$Sigma.cov), log_likelihood = -mislevy_wu_fit$deviance / 2),
  build_rows("testlet", slope = items[, "a1"], difficulty = -items[, "d"] / items[, "a1"],
         testlet_sd = abs(rowSums(items[, 2:4])), log_likelihood = extract.mirt(bifactor, "logLik"))
), "second_variable_values.csv", row.names = FALSE, quote = FALSE)
