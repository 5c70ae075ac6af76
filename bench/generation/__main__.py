from bench.generation.race import main
from bench.report import run_main
from bench.worker import EngineError

run_main(main, EngineError)
