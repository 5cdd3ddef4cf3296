import { declarePart, Rejection, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { safeStem, timeStamp } from 'freshet/formats';
import { map } from 'rxjs';
import type { NamedBytes } from '../reading.js';
import type { Chart, drawChart } from './chart.js';

export const declaration = declarePart({
  name: 'plot',
  summary:
    'Draws named series of [time, value] as an 800×600 SVG line chart, named by its title and the time.',
  options: z.strictObject({
    maxSeries: z.int().min(1).default(1_000).describe('A chart with more series is rejected.'),
    maxPoints: z.int().min(1).default(200_000).describe('A chart with more points in all is rejected.'),
  }),
});

export function plot(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ maxSeries, maxPoints }): OperatorSpec<Chart, NamedBytes> => {
    function checkLimits({ series }: Chart): void {
      if (series.length > maxSeries)
        throw new Rejection(`${series.length} series is over the limit of ${maxSeries}`);
      const total = series.reduce((sum, { points }) => sum + points.length, 0);
      if (total > maxPoints) throw new Rejection(`${total} points is over the limit of ${maxPoints}`);
    }

    let draw: typeof drawChart;
    return {
      implementations: {
        svg: {
          load: async () => void (draw = (await import('./chart.js')).drawChart),
          build: (ctx) =>
            map((chart) => {
              checkLimits(chart);
              return {
                name: `${safeStem(chart.title)}-${timeStamp(ctx.now)}.svg`,
                bytes: Buffer.from(draw(chart)),
              };
            }),
        },
      },
    };
  });
}
