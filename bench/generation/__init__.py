"""Text generation, beside onnxruntime-genai and llama.cpp: `python -m bench.generation`."""
