// The cells of an LSTM and a GRU, forwards and backwards. Like functions.inc, this is included once
// for scalars and once for each instruction set. The namespace supplies the mathematics, and `at`
// reads and writes one unit, or a vector of them, in the part of a row that belongs to a gate.

template <class T, class Unit>
TAPEGRAD_INLINE auto state_share(const CellStep<T>& s, const Unit& at, int gate) {
  return at.get(s.recurrent, gate) + at.get(s.bias, gate);
}

template <class T, class Unit>
TAPEGRAD_INLINE void lstm_forward(const CellStep<T>& s, const Unit& at) {
  const auto input = sigmoid(at.get(s.projected, 0) + state_share(s, at, 0));
  const auto forget = sigmoid(at.get(s.projected, 1) + state_share(s, at, 1));
  const auto fresh = tanh(at.get(s.projected, 2) + state_share(s, at, 2));
  const auto output = sigmoid(at.get(s.projected, 3) + state_share(s, at, 3));
  const auto c = (forget * at.get(s.before, 0)) + (input * fresh);
  at.set(s.gates, 0, input);
  at.set(s.gates, 1, forget);
  at.set(s.gates, 2, fresh);
  at.set(s.gates, 3, output);
  at.set(s.after, 0, c);
  at.set(s.hidden, 0, output * tanh(c));
}

template <class T, class Unit>
TAPEGRAD_INLINE void lstm_backward(const CellStep<T>& s, const Unit& at) {
  const auto input = at.get(s.gates, 0);
  const auto forget = at.get(s.gates, 1);
  const auto fresh = at.get(s.gates, 2);
  const auto output = at.get(s.gates, 3);
  const auto shown = tanh(at.get(s.after, 0));
  const decltype(shown) one(1);
  const auto dh = at.get(s.dy, 0) + at.get(s.dhidden, 0);
  const auto dc = at.get(s.dmemory, 0) + (dh * output * (one - shown * shown));
  at.set(s.dprojected, 0, dc * fresh * input * (one - input));
  at.set(s.dprojected, 1, dc * at.get(s.before, 0) * forget * (one - forget));
  at.set(s.dprojected, 2, dc * input * (one - fresh * fresh));
  at.set(s.dprojected, 3, dh * shown * output * (one - output));
  at.set(s.dmemory, 0, dc * forget);
}

template <class T, class Unit>
TAPEGRAD_INLINE void gru_forward(const CellStep<T>& s, const Unit& at) {
  const auto reset = sigmoid(at.get(s.projected, 0) + state_share(s, at, 0));
  const auto update = sigmoid(at.get(s.projected, 1) + state_share(s, at, 1));
  const auto recalled = state_share(s, at, 2);
  const auto fresh = tanh(at.get(s.projected, 2) + (reset * recalled));
  at.set(s.gates, 0, reset);
  at.set(s.gates, 1, update);
  at.set(s.gates, 2, fresh);
  at.set(s.gates, 3, recalled);
  at.set(s.after, 0, fresh + (update * (at.get(s.before, 0) - fresh)));
}

template <class T, class Unit>
TAPEGRAD_INLINE void gru_backward(const CellStep<T>& s, const Unit& at) {
  const auto reset = at.get(s.gates, 0);
  const auto update = at.get(s.gates, 1);
  const auto fresh = at.get(s.gates, 2);
  const decltype(fresh) one(1);
  const auto dh = at.get(s.dy, 0) + at.get(s.dhidden, 0) + at.get(s.dmemory, 0);
  const auto dfresh = dh * (one - update) * (one - fresh * fresh);
  const auto dreset = dfresh * at.get(s.gates, 3) * reset * (one - reset);
  const auto dupdate = dh * (at.get(s.before, 0) - fresh) * update * (one - update);
  at.set(s.dprojected, 0, dreset);
  at.set(s.dprojected, 1, dupdate);
  at.set(s.dprojected, 2, dfresh);
  at.set(s.drecurrent, 0, dreset);
  at.set(s.drecurrent, 1, dupdate);
  at.set(s.drecurrent, 2, dfresh * reset);
  at.set(s.dmemory, 0, dh * update);
}

template <class T, class Unit>
TAPEGRAD_INLINE void run_cell(const CellStep<T>& s, const Unit& at) {
  if (s.cell == Cell::lstm) return s.is_backward ? lstm_backward(s, at) : lstm_forward(s, at);
  return s.is_backward ? gru_backward(s, at) : gru_forward(s, at);
}
