// A running median, done two ways. The node uses `exact` while it can afford to, and `nudged` under load.
import { defineOperator, topology, type OperatorContext, type TopologyBuilder } from 'freshet';
import { fromMqtt, homeSensors, isNumeric, senmlParse, series, toMqtt } from 'freshet/operators';
import { filter, map } from 'rxjs';

const medianOf = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

// Both keep a list of values, so either can carry on from the other's state.
const keeping = (update: (kept: number[], value: number) => number[]) => (ctx: OperatorContext<number[]>) =>
  map((reading: { value: number }) => {
    const kept = update(ctx.state.get() ?? [], reading.value);
    ctx.state.set(kept);
    return { ...reading, value: medianOf(kept) };
  });
const exact = keeping((kept, value) => [...kept.slice(-1_000), value]);
const nudged = keeping(([last], value) => [last === undefined ? value : last + Math.sign(value - last) / 20]);

export const median = defineOperator('median', {
  state: { bytesOf: (kept: number[]) => 8 * kept.length },
  implementations: { exact, nudged: { build: nudged, adopt: (kept) => [medianOf(kept)], penaltyMs: 5 } },
});

function build(t: TopologyBuilder): void {
  const readings = t.source('sensors', fromMqtt('sensors/#')).pipe('parse', senmlParse());
  readings.pipe('numbers', filter(isNumeric)).keyBy(series).pipe('median', median).sink('medians', toMqtt());
}
export default topology('median', build, { simulate: homeSensors() });
