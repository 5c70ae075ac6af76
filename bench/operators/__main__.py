from bench.operators.sweep import main
from bench.report import run_main

run_main(main)
