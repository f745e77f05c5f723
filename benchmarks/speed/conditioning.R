# Called by conditioning.py. Prints, for tam.latreg and then tam.wle, the CPU seconds and the largest
# difference from multiverse's scores in logits.
suppressMessages(library(TAM))
directory <- commandArgs(TRUE)[1]
read_matrix <- function(...) as.matrix(read.table(file.path(directory, paste0(...))))
nodes <- read_matrix("nodes")
items <- read_matrix("items")
scores <- 0:max(items[, 1])
is_possible <- outer(items[, 1], scores, ">=")
intercepts <- ifelse(is_possible, cbind(0, items[, 2 + scores[-1]]), NA)
loadings <- array(outer(items[, 2], scores) * is_possible, c(dim(is_possible), 1))
measure_cpu_time <- function(expression) sum(system.time(expression)[1:2])

results <- sapply(0:2, function(group) {
  students <- read_matrix("students", group)
  likelihoods <- read_matrix("likelihoods", group)
  responses <- read_matrix("codes", group) - 1
  responses[responses < 0] <- NA
  model <- structure(list(resp = responses, AXsi = intercepts, B = loadings), class = "tam.mml")
  regression_seconds <- measure_cpu_time(
    fit <- tam.latreg(likelihoods, theta = nodes, Y = students[, -(1:3)], pweights = students[, 1], verbose = FALSE)
  )
  wle_seconds <- measure_cpu_time(wle <- tam.wle(model, progress = FALSE))
  c(regression_seconds, max(abs(fit$person$EAP - students[, 2])), wle_seconds, max(abs(wle$theta - students[, 3]), na.rm = TRUE))
})
cat(sum(results[1, ]), max(results[2, ]), sum(results[3, ]), max(results[4, ]), "\n")
