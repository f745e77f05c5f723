# Further item response functions by mirt and TAM, on data simulated here. Run in this directory: Rscript item_functions.R
suppressMessages({library(mirt); library(TAM)})
set.seed(21)

student_count <- 40000
item_names <- sprintf("Q%02d", 1:10)
slope <- c(1.6, 1.3, 1.8, 1.5, 1.1, 1.2, 1.0, 1.4, 1.7, 1.2)
difficulty <- c(0.5, 0.1, 0.9, 0.3, -1.2, -0.6, 0.8, -0.2, -0.8, 0.2)
item_weights <- rep(c(0.8, 1.5), 5)
correct_probability <- 0.08 + 0.89 * plogis(sweep(outer(rnorm(student_count), difficulty, "-"), 2, 1.3 * slope, "*"))
scores <- matrix(rbinom(length(correct_probability), 1, correct_probability), student_count, dimnames = list(NULL, item_names))
patterns <- aggregate(list(weight = rep(1, student_count)), as.data.frame(scores), sum)
write.csv(patterns, "function_patterns.csv", row.names = FALSE, quote = FALSE)

# Each fit is stored as its curves, at abilities in SDs from the mean, which no parameterisation changes.
abilities <- c(-1.5, 0, 1.5)
build_rows <- function(irf, curves, log_likelihood, sd) {
  message(irf, ": ", round(proc.time()[[1]]), " s")
  data.frame(irf, item = item_names, low = curves[1, ], middle = curves[2, ], high = curves[3, ], log_likelihood, sd)
}

# One group's senate weights sum to 5,000, and the priors are weighted relative to that sum.
weights <- patterns$weight * 5000 / student_count
fit_with_mirt <- function(irf, model = 1, edit_parameters = identity, powers = 1, tolerance = 1e-6, ...) {
  call_mirt <- function(...) mirt(patterns[item_names], model, survey.weights = weights, quadpts = 41, verbose = FALSE, ...)
  fit <- call_mirt(pars = edit_parameters(call_mirt(pars = "values", ...)), TOL = tolerance, technical = list(NCYCLES = 3000), ...)
  message(irf, " converged: ", extract.mirt(fit, "converged"))
  sd <- sqrt(coef(fit, simplify = TRUE)$cov[1])
  theta <- outer(abilities * sd, powers, "^")
  curves <- sapply(item_names, function(item) probtrace(extract.item(fit, item), theta)[, 2])
  build_rows(irf, curves, extract.mirt(fit, "logLik"), sd)
}
set_normal_prior <- function(values, name, mean, sd) {
  values[values$name == name, c("prior.type", "prior_1", "prior_2")] <- list("norm", mean, sd)
  values
}
fit_custom_irf <- function(irf, correct_probability) {
  compute_probabilities <- function(par, Theta, ncat) {
    p <- pmin(pmax(correct_probability(Theta[, 1] + par[1]), 1e-12), 1 - 1e-12)
    cbind(1 - p, p)
  }
  item <- createItem("custom", c(d = 0), est = TRUE, P = compute_probabilities)
  fit_with_mirt(irf, mirt.model("F = 1-10\nCOV = F*F"), itemtype = "custom", customItems = list(custom = item), tolerance = 1e-5)
}

slopes <- array(0, c(10, 2, 1))
slopes[, 2, 1] <- item_weights
weighted <- tam.mml(patterns[item_names], B = slopes, pweights = weights, verbose = FALSE,
                    control = list(nodes = seq(-8, 8, length.out = 61), conv = 1e-7, convD = 1e-7))
theta <- abilities * sqrt(weighted$variance[1])

fits <- rbind(
  build_rows("weighted", plogis(sweep(outer(theta, item_weights), 2, weighted$xsi$xsi)),
       -weighted$deviance / 2 * 5000 / nrow(patterns), sqrt(weighted$variance[1])),
  fit_with_mirt("quadratic", mirt.model("F = 1-10\n(F*F) = 1-10"), powers = 1:2),
  fit_custom_irf("cloglog", function(z) 1 - exp(-exp(z))),
  fit_custom_irf("loglog", function(z) exp(-exp(-z))),
  # With no prior, tau diverges to minus infinity and EM does not converge.
  fit_with_mirt("monotone", itemtype = "monopoly", monopoly.k = 1, tolerance = 1e-4,
          edit_parameters = function(values) set_normal_prior(values, "tau1", -4, 1)),
  fit_with_mirt("4pl", itemtype = "4PL", edit_parameters = function(values) set_normal_prior(set_normal_prior(values, "g", -1.4, 1), "u", 3, 1))
)
fits[-(1:2)] <- round(fits[-(1:2)], 5)
write.csv(fits, "function_curves.csv", row.names = FALSE, quote = FALSE)
for (package in c("mirt", "TAM")) cat(package, as.character(packageVersion(package)), "\n")
