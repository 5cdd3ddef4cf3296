import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { merge } from 'rxjs';
import type { Chart } from '../media/chart.js';

export const declaration = declarePart({
  name: 'accumulate',
  summary:
    "Gathers a key's results into charts for `plot`: one chart a sensor, one line a name. It is a bounded " +
    'sample: each period charts the sensors and names that come first, and thins long lines evenly.',
  options: z.strictObject({
    everyMs: z.int().min(1).default(10_000).describe('The period. It ends on a multiple of this.'),
    count: z.int().min(1).optional().describe('Ends a period early, after this many inputs.'),
    maxCharts: z.int().min(1).max(1_000).default(4).describe('Charts a key in each period.'),
    maxLines: z.int().min(1).max(100).default(8).describe('Lines in a chart.'),
    maxPoints: z
      .int()
      .min(2)
      .max(10_000)
      .default(200)
      .describe("Points in a line, besides a forecast's steps."),
  }),
});

type Limits = z.output<typeof declaration.options>;
type Point = [time: number, value: number];

/** A reading, a count or a forecast. */
interface Result {
  sensor?: string;
  name?: string;
  time: number;
  value: number;
  values?: readonly number[];
}

interface Line {
  points: Point[];
  offered: number;
  /** One of this many results is kept. */
  stride: number;
  /** The latest forecast that was kept. */
  ahead?: readonly number[];
}

interface Period {
  inputs: number;
  charts: Map<string, Map<string, Line>>;
}

/** The spacing of a forecast's steps when its line is too short to tell. */
const DEFAULT_STEP_MS = 1_000;

/** The entry under `name`, which is created if there is room. */
function entryOf<T>(entries: Map<string, T>, name: string, limit: number, create: () => T): T | undefined {
  let entry = entries.get(name);
  if (!entry && entries.size < limit) entries.set(name, (entry = create()));
  return entry;
}

const newChart = () => new Map<string, Line>();
const newLine = (): Line => ({ points: [], offered: 0, stride: 1 });

function record({ charts }: Period, result: Result, limits: Limits): void {
  const chart = entryOf(charts, result.sensor ?? '', limits.maxCharts, newChart);
  const line = chart && entryOf(chart, result.name ?? 'value', limits.maxLines, newLine);
  if (!line || line.offered++ % line.stride !== 0) return;
  line.points.push([result.time, result.value]);
  if (result.values) line.ahead = result.values;
  if (line.points.length <= limits.maxPoints) return;
  line.points = line.points.filter((_, index) => index % 2 === 0);
  line.stride *= 2;
}

/** In time order. A forecast is drawn at the time that it is for, and the latest one with all its steps. */
function pointsOf({ points, ahead, stride }: Line): Point[] {
  const sorted = points.toSorted(([a], [b]) => a - b);
  if (!ahead) return sorted;
  const [last] = sorted.at(-1)!;
  const stepMs = (last - sorted[0]![0]) / ((sorted.length - 1) * stride) || DEFAULT_STEP_MS;
  return [
    ...sorted.slice(0, -1).map(([time, value]): Point => [time + stepMs, value]),
    ...ahead.map((value, index): Point => [last + (index + 1) * stepMs, value]),
  ];
}

function chartsOf({ charts }: Period, key: string): Chart[] {
  return [...charts].map(([sensor, lines]) => ({
    title: `${key.replaceAll('\0', ' ')} ${sensor}`.trim(),
    series: [...lines].map(([name, line]) => ({ name, points: pointsOf(line) })),
  }));
}

export function accumulate(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Result, Chart, Period> => ({
    state: { timers: true },
    implementations: {
      sample: (context) => {
        const { state } = context;

        function begin(): Period {
          const period = { inputs: 0, charts: new Map() };
          state.set(period);
          state.wakeAt((Math.floor(context.now / o.everyMs) + 1) * o.everyMs);
          return period;
        }

        function end(emit: (chart: Chart) => void): void {
          const period = state.get();
          const charts = period ? chartsOf(period, context.key) : [];
          state.delete();
          for (const chart of charts) emit(chart);
        }

        const gather = emitEach<Result, Chart>((result, emit) => {
          if (!Number.isFinite(result.time) || !Number.isFinite(result.value)) {
            throw new Error('a point needs a finite time and value');
          }
          const period = state.get() ?? begin();
          record(period, result, o);
          if (++period.inputs >= (o.count ?? Infinity)) end(emit);
        });
        const onTime = context.wakes.pipe(emitEach<number, Chart>((_, emit) => end(emit)));
        return (results) => merge(gather(results), onTime);
      },
    },
  }));
}
