// Parse → Kalman → windows, on a source that makes SenML rows as fast as its log takes them.
// The windows keep nothing for late data, so that the state has one size however long the input is.
import { defineSink, defineSource, topology } from 'freshet';
import { isNumeric, kalman, type Message, senmlParse, series, tumblingWindow } from 'freshet/operators';
import { filter } from 'rxjs';
import { setting } from './probe.js';

const SENSORS = 500;
const AT_ONCE = 5_000;
const NAMES = ['temperature', 'humidity', 'light', 'dust'];
const rows = setting('TUPLES');

const topics = Array.from({ length: SENSORS }, (_, sensor) => `sensors/${sensor}`);
let payload = Buffer.alloc(0);

/** All sensors send one payload in each second of event time, so that making rows costs the run next to nothing. */
function rowAt(index: number): Message {
  if (index % SENSORS === 0) {
    const bt = 1.7e9 + index / SENSORS;
    payload = Buffer.from(JSON.stringify(NAMES.map((n, i) => ({ bt, n, v: (bt * (i + 3)) % 100 }))));
  }
  return { topic: topics[index % SENSORS]!, payload };
}

const source = defineSource<Message>('rows', {
  open(context) {
    const fill = async (): Promise<void> => {
      while (context.position < rows && !context.signal.aborted) {
        const first = context.position;
        const accepted = Array.from({ length: Math.min(AT_ONCE, rows - first) }, (_, i) =>
          context.accept(rowAt(first + i)),
        );
        await accepted.at(-1);
      }
    };
    void fill();
  },
});

export default topology('replayed', (t) => {
  let seen = 0;
  let startedAt = 0;
  t.source('rows', source)
    .pipe(
      'time',
      filter(() => {
        // The first fifth warms the compiler up.
        if (++seen === rows / 5) startedAt = performance.now();
        if (seen === rows) console.error(`rate ${(800 * rows) / (performance.now() - startedAt)}`);
        return true;
      }),
    )
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .keyBy(series)
    .pipe('kalman', kalman())
    .pipe('minutes', tumblingWindow({ sizeMs: 60_000, amend: false }))
    .sink('none', defineSink('none', { open: () => ({ write: () => Promise.resolve() }) }));
});
