from bench.hardware.check import main
from bench.hardware.workers import Failure
from bench.report import run_main

run_main(main, OSError, Failure)
