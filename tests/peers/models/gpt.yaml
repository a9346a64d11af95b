# A six-layer GPT, with the norm before each branch, that gives the next token at each step.
blocks:
  decoder:
    nodes:
      - layer_norm
      - attention: {name: attended, heads: 6, causal: true, dropout: 0.1}
      - add: {name: mixed, from: [in, attended]}
      - layer_norm
      - dense: {units: 1536, activation: gelu}
      - dense: 384
      - dropout: {name: update, rate: 0.1}
      - add: {from: [mixed, update]}
vars: {side: 256}
nodes:
  - input: {name: x, shape: [$side], dtype: int32}
  - embedding: {size: 384, vocab_size: 5000}
  - positional_embedding
  - decoder: {repeat: 6}
  - layer_norm
  - dense: 5000
