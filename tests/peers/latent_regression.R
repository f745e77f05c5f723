# A latent regression, EAPs and WLEs from TAM, with known item parameters. Run from this directory.
library(TAM)
set.seed(11)
student_count <- 600
slope <- c(0.8, 1.0, 1.2, 1.5, 0.9, 1.1, 1.3, 0.7)
first <- c(-1.2, -0.6, 0.0, 0.5, 1.1, -0.8, 0.1, -0.3)
second <- c(NA, NA, NA, NA, NA, 0.4, 0.9, 0.2)
background <- data.frame(
  measure = round(rnorm(student_count), 2),
  kind = sample(c("a", "b", "c"), student_count, replace = TRUE),
  weight = round(runif(student_count, 0.5, 2), 2)
)
design <- model.matrix(~ measure + kind, background)[, -1]
ability <- as.vector(design %*% c(0.5, 0.4, -0.3)) + rnorm(student_count, 0, 0.8)

intercepts <- cbind(0, -slope * first, -slope * (first + second))
compute_probabilities <- function(item, theta) {
  odds <- exp(outer(theta * slope[item], 0:2) + rep(intercepts[item, ], each = length(theta)))
  odds[is.na(odds)] <- 0
  odds / rowSums(odds)
}
responses <- sapply(1:8, function(item) rowSums(runif(student_count) > t(apply(compute_probabilities(item, ability), 1, cumsum))))
responses[matrix(runif(student_count * 8) < 0.15, student_count)] <- NA
colnames(responses) <- paste0("Q", 1:8)

nodes <- seq(-6, 6, length.out = 61)
likelihoods <- matrix(1, student_count, length(nodes))
for (item in 1:8) {
  is_observed <- !is.na(responses[, item])
  likelihoods[is_observed, ] <- likelihoods[is_observed, ] * t(compute_probabilities(item, nodes))[responses[is_observed, item] + 1, ]
}
fit <- tam.latreg(
  likelihoods, theta = matrix(nodes), Y = design, pweights = background$weight, verbose = FALSE,
  control = list(conv = 1e-9, convD = 1e-9, maxiter = 5000)
)
loadings <- array(outer(slope, 0:2) * !is.na(intercepts), c(8, 3, 1))
model <- structure(list(resp = responses, AXsi = intercepts, B = loadings), class = "tam.mml")
wle <- tam.wle(model, convM = 1e-8, Msteps = 100, progress = FALSE)

write.csv(data.frame(item = colnames(responses), slope, first, second), "tam_regression_items.csv", row.names = FALSE)
write.csv(
  data.frame(
    background, responses,
    round(data.frame(
      fitted = cbind(1, design) %*% fit$beta, residual_sd = sqrt(fit$variance[1, 1]),
      eap = fit$person$EAP, eap_sd = fit$person$SD.EAP, wle = wle$theta, wle_se = wle$error
    ), 5)
  ),
  "tam_regression.csv", row.names = FALSE, na = ""
)
