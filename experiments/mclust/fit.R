# Usage: Rscript fit.R DATA ROWS COLUMNS SETS CANDIDATES NOISE SEED [MODEL ...]
# DATA holds SETS matrices of doubles, row by row. CANDIDATES is a list such as 1,2,3.
# NOISE is True for a noise component.
# Prints a line for each matrix: K, model, seconds, then the labels from 0, with -1 for noise.
suppressPackageStartupMessages(library(mclust))

arguments <- commandArgs(trailingOnly = TRUE)
input <- file(arguments[1], "rb")
rows <- as.integer(arguments[2])
columns <- as.integer(arguments[3])
candidates <- as.integer(strsplit(arguments[5], ",")[[1]])
with_noise <- as.logical(arguments[6])
seed <- as.integer(arguments[7])
models <- if (length(arguments) > 7) arguments[-(1:7)]

# Mclust needs a first guess at the noise: the tenth of the rows farthest from their fifth neighbour.
isolated <- function(x) {
  reach <- apply(as.matrix(dist(scale(x))), 1, function(row) sort(row)[min(6, length(row))])
  reach > quantile(reach, 0.9)
}

for (set in seq_len(as.integer(arguments[4]))) {
  x <- matrix(readBin(input, "double", rows * columns), rows, byrow = TRUE)
  set.seed(seed)  # Mclust starts from a random subset when there are many rows
  start <- if (with_noise) list(noise = isolated(x))
  started <- Sys.time()
  fit <- tryCatch(
    Mclust(x, G = candidates, modelNames = models, initialization = start, verbose = FALSE),
    error = function(error) message("Mclust failed: ", conditionMessage(error))
  )
  seconds <- as.numeric(Sys.time() - started, units = "secs")
  if (is.null(fit)) fit <- list(G = 0, modelName = "none", classification = rep(1, rows))
  cat(fit$G, fit$modelName, seconds, fit$classification - 1, "\n")
}
close(input)
