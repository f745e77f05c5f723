# Called by latent.py, in a directory with responses.csv and items.csv. Each fit has its package's default grid.
model <- commandArgs(TRUE)[1]
responses <- as.matrix(read.csv("responses.csv"))
responses[responses %in% 7:8] <- NA
responses <- responses[rowSums(!is.na(responses)) > 0, ]
item_count <- ncol(responses)
max_iterations <- c(propensity = 100, `mislevy-wu` = 15, testlet = 40)[[model]]
invisible(loadNamespace(c(propensity = "TAM", `mislevy-wu` = "sirt", testlet = "mirt")[[model]]))

seconds <- system.time(iterations <- suppressWarnings(suppressMessages(switch(model,
  propensity = {
    augmented_responses <- cbind(ifelse(responses == 9, NA, responses), 1 * (responses != 9))
    colnames(augmented_responses) <- paste0("I", seq_len(2 * item_count))
    TAM::tam.mml(augmented_responses, Q = diag(2)[rep(1:2, each = item_count), ], verbose = FALSE, control = list(maxiter = max_iterations))$iter
  },
  `mislevy-wu` = {
    capture.output(fit <- sirt::rasch.mml2(ifelse(responses == 9, 2, responses), irtmodel = "missing1",
      est.delta = rep(1, item_count), mu.fixed = cbind(1:2, 0), mmliter = max_iterations, progress = FALSE))
    fit$iter
  },
  testlet = {
    units <- as.integer(factor(read.csv("items.csv")$unit))
    fit <- mirt::bfactor(as.data.frame(responses), units, verbose = FALSE, technical = list(NCYCLES = max_iterations))
    mirt::extract.mirt(fit, "iterations")
  }
))))[["user.self"]]
cat(sprintf("  R: %.1f s for %d iterations, of at most %d\n", seconds, iterations, max_iterations))
