# Writes input.csv and expected.csv into the current folder: Rscript make.R. Made with glmnet 4.1-6 on R 4.2.2.
set.seed(1)
n <- 83
x <- matrix(rgamma(n * 6, 0.6), n)
x <- round((x / rowSums(x))[, 1:5], 3)
y <- sapply(1:40, function(g) {
  rate <- exp(rnorm(1) + x %*% (rnorm(5, sd = 2) * rbinom(5, 1, 0.5)))
  round(log1p(rpois(n, rate) * runif(n, 0.5, 2)), 2)
})
fold <- sample(rep(1:5, length.out = n))
write.csv(data.frame(fold, x = x, y = y), "input.csv", row.names = FALSE, quote = FALSE)

results <- lapply(c(1e-7, 1e-14), function(thresh) t(apply(y, 2, function(response) {
  fit <- glmnet::cv.glmnet(x, response, alpha = 0.5, foldid = fold, thresh = thresh)
  c(thresh = thresh, lambda = fit$lambda.1se, b = as.numeric(coef(fit, s = "lambda.1se"))[-1])
})))
write.csv(signif(do.call(rbind, results), 8), "expected.csv", row.names = FALSE, quote = FALSE)
