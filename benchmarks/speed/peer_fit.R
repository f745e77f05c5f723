# Fits the weighted multi-group 2PL, and prints its wall time, log-likelihood, iterations and the version.
# Usage: Rscript peer_fit.R mirt|TAM RESPONSES.csv, with the columns country, weight, and then the items.
peer <- commandArgs(TRUE)[1]
suppressMessages(library(peer, character.only = TRUE))
responses <- read.csv(commandArgs(TRUE)[2])
items <- responses[, -(1:2)]
seconds <- system.time(
  fit <- if (peer == "mirt") {
    multipleGroup(
      items, 1, group = factor(responses$country), itemtype = "2PL", survey.weights = responses$weight,
      invariance = c(colnames(items), "free_means", "free_var"), verbose = FALSE
    )
  } else {
    tam.mml.2pl(items, group = responses$country, pweights = responses$weight, verbose = FALSE,
                control = list(nodes = seq(-6, 6, length.out = 41)))
  }
)[["elapsed"]]
# TAM scales the weights to sum to the number of students.
fit_statistics <- if (peer == "mirt") {
  c(extract.mirt(fit, "logLik"), extract.mirt(fit, "iterations"))
} else {
  c(-fit$deviance / 2 * sum(responses$weight) / nrow(responses), fit$iter)
}
cat(seconds, sprintf("%.4f", fit_statistics[1]), fit_statistics[2], as.character(packageVersion(peer)), "\n")
