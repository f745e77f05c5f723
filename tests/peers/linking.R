# Links of four groups by sirt, on item parameters drawn here. Run in this directory: Rscript linking.R
suppressMessages(library(sirt))
set.seed(21)

item_count <- 12
mu <- c(0, 0.5, -0.4, 0.2)
sigma <- c(1, 1.25, 0.8, 1.1)
slope <- exp(rnorm(item_count, 0.1, 0.25))
difficulty <- runif(item_count, -1.5, 1.5)
parameters <- expand.grid(item = seq_len(item_count), group = seq_along(mu))
outlier <- 1.2 * (runif(nrow(parameters)) < 0.1)
parameters$a <- round(slope[parameters$item] * sigma[parameters$group] * exp(rnorm(nrow(parameters), 0, 0.12)), 4)
parameters$b <- round(
  (difficulty[parameters$item] + rnorm(nrow(parameters), 0, 0.15) + outlier - mu[parameters$group]) / sigma[parameters$group], 4
)
parameters <- parameters[-c(3, 14, 15, 31, 44), c("group", "item", "a", "b")]
write.csv(parameters, "link_parameters.csv", row.names = FALSE, quote = FALSE)
parameters$item <- sprintf("Q%02d", parameters$item)

link_haberman <- function(power) linking.haberman.lq(parameters, pow = power)$transf.personpars
link_haebara <- function(distance) linking.haebara(parameters, dist = distance, control = list(factr = 10, maxit = 5000))$pars
links <- list(
  list("haberman", 2, link_haberman(2)[, c("B_theta", "A_theta")]),
  list("haberman", 1, link_haberman(1)[, c("B_theta", "A_theta")]),
  list("haebara", 2, link_haebara("L2")[, c("mu", "sigma")]),
  list("haebara", 1, link_haebara("L1")[, c("mu", "sigma")])
)
rows <- lapply(links, function(link) data.frame(
  linking = link[[1]], power = link[[2]], group = seq_along(mu),
  shift = round(link[[3]][, 1], 6), scale = round(link[[3]][, 2], 6)
))
write.csv(do.call(rbind, rows), "sirt_links.csv", row.names = FALSE, quote = FALSE)
cat("sirt", as.character(packageVersion("sirt")), "\n")
