// Where a tuple's time goes on its way to one sink, as a waterfall.
import type { Status } from '../../../protocol/status.js';
import { byId, choose, h, patch } from './dom.js';
import { type Flow, type Hop, slowestPath, timeOf } from './flow.js';
import { duration } from './format.js';
import { sum } from './sums.js';

type Part = [kind: 'log' | 'queue' | 'work' | 'link', ms: number];

interface Row {
  label: string;
  parts: Part[];
}

export function showJourney({ sinks }: Status, flow: Flow): void {
  const ids = sinks.map(({ id }) => id);
  const id = choose(byId<HTMLSelectElement>('journey-sink'), ids, ids[0] ?? '');
  const sink = sinks.find((each) => each.id === id);
  const path = slowestPath(flow, id);
  const total = timeOf(path);
  if (!sink || total === 0) {
    patch(byId('journey-note'));
    return patch(byId('journey'), h('p.empty', {}, 'No tuple has come this way lately.'));
  }

  let start = 0;
  const rows = path.flatMap(rowsOf).map(({ label, parts }) => {
    const bars = parts.map(([kind, ms]) => {
      const style = `left: ${(100 * start) / total}%; width: ${(100 * ms) / total}%`;
      start += ms;
      return ms > 0 && h('i', { class: kind, style, title: `${kind} ${duration(ms)}` });
    });
    const spoken = parts.map(([kind, ms]) => `${kind} ${duration(ms)}`).join(', ');
    return h(
      'li',
      { class: parts[0]![0] === 'link' && 'faint' },
      h('span.clip', { title: label }, label),
      h('span.track', { role: 'img', 'aria-label': spoken }, bars),
      h('span.number', {}, duration(sum(parts.map(([, ms]) => ms)))),
    );
  });
  patch(byId('journey'), h('ol.waterfall', {}, rows));
  patch(
    byId('journey-note'),
    // Latency is taken as the sink begins to write, so the wait for its acknowledgement is no part of it.
    `${duration(total - path.at(-1)!.box.serviceMs)} on average until the sink writes. `,
    `Its median latency is ${duration(sink.latency.p50)}`,
    sink.predicted === null ? '.' : `; the plan expects ${duration(sink.predicted)}.`,
  );
}

function rowsOf({ box, via }: Hop): Row[] {
  const waitsIn = box.kind === 'source' || box.kind === 'buffer' ? 'log' : 'queue';
  const own: Row = {
    label: box.step,
    parts: [
      [waitsIn, box.waitMs],
      ['work', box.serviceMs],
    ],
  };
  if (!via || (via.from.place === box.place && via.transitMs === 0)) return [own];
  return [{ label: `${via.from.place.label} → ${box.place.label}`, parts: [['link', via.transitMs]] }, own];
}
