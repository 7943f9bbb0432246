# The process that runs one R contestant: the counterpart of worker.py.

read_npy <- function(path) {
  file <- file(path, "rb")
  on.exit(close(file))
  readBin(file, "raw", 8)
  header <- readChar(file, readBin(file, "integer", size = 2), useBytes = TRUE)
  type <- regmatches(header, regexec("'descr': '.(.)([0-9]+)'", header))[[1]]
  size <- as.integer(type[3])
  shape <- as.numeric(strsplit(sub(".*\\((.*)\\).*", "\\1", header), ",")[[1]])
  if (type[2] == "U") return(intToUtf8(readBin(file, "integer", size)))
  values <- readBin(file, if (type[2] == "f") "double" else "integer", prod(shape), size)
  if (length(shape) < 2) return(values)
  matrix(values, shape[1], shape[2], byrow = !grepl("True", header))
}

write_npy <- function(values, path) {
  header <- sprintf("{'descr': '<f8', 'fortran_order': False, 'shape': (%d,)}", length(values))
  preamble <- c(as.raw(0x93), charToRaw("NUMPY"), as.raw(c(1, 0, 118, 0)))
  body <- writeBin(as.double(values), raw())
  writeBin(c(preamble, charToRaw(sprintf("%-117s\n", header)), body), path)
}

load_data <- function(folder) {
  files <- list.files(folder)
  data <- setNames(lapply(file.path(folder, files), read_npy), sub(".npy$", "", files))
  for (name in sub(".indptr", "", grep(".indptr$", names(data), value = TRUE))) {
    part <- function(suffix) data[[paste0(name, ".", suffix)]]
    data[[name]] <- Matrix::sparseMatrix(
      i = part("indices"), p = part("indptr"), x = part("data"), dims = part("shape"),
      index1 = FALSE
    )
  }
  data
}

resident <- function(field) {
  1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
}

say <- function(...) {
  cat("\n@bench", ..., "\n")
  flush(stdout())
}

now <- function() as.numeric(Sys.time())

measure <- function(entry, budget, answer) {
  call <- entry[[1]]
  gc()
  cat("5", file = "/proc/self/clear_refs")
  before <- resident("VmRSS")
  say("started")
  start <- now()
  result <- call()
  best <- spent <- now() - start
  memory <- max(resident("VmHWM") - before, 0)
  say("returned")
  dir.create(answer)
  write_npy(entry[[2]](result), file.path(answer, "answer.npy"))
  while (spent < budget) {
    start <- now()
    call()
    elapsed <- now() - start
    best <- min(best, elapsed)
    spent <- spent + elapsed
  }
  say("measured", best, memory)
}

arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
code <- parse(file.path(folder, "contestant.R"))
prepare <- function(data, tol) eval(code, c(data, tol = as.numeric(tol)), globalenv())
small <- file.path(folder, "small")
data <- load_data(file.path(folder, "data"))
invisible(prepare(if (dir.exists(small)) load_data(small) else data, arguments[3])[[1]]())
requests <- file("stdin", "r")
while (length(tol <- readLines(requests, 1))) {
  measure(prepare(data, tol), as.numeric(arguments[2]), file.path(folder, "answer"))
}
