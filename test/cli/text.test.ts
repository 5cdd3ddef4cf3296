import { expect, it } from 'vitest';
import { progressLine, resultLines, summaryLines } from '../../src/cli/run/text.js';
import { status, task } from '../server/dashboard/statuses.js';

it('does not call what a source has skipped a loss', () => {
  const drops = { redelivered: 5, retained: 2, excluded: 1, 'log full': 3 };
  const given = status({ tasks: [task('in#0', 'edge', { kind: 'source', dropped: 11, drops })] });
  expect(progressLine(given)).toMatch(/dropped 3$/);
  expect(summaryLines(given).filter((line) => line.includes('in#0'))).toEqual([
    '  in#0 skipped 5: redelivered',
    '  in#0 skipped 2: retained',
    '  in#0 skipped 1: excluded',
    '  in#0 dropped 3: log full',
  ]);
});

it("shortens a result's decimals, and keeps its time", () => {
  const latest = [{ value: 21.123456789, time: 1798677912345.678 }];
  expect(resultLines([{ id: 'out', latest }])[0]).toContain('{"value":21.1235,"time":1798677912346}');
});

it('says where a filtered reading went', () => {
  const source = task('in#0', 'edge', { kind: 'source', received: 1 });
  const lines = summaryLines(
    status({ tasks: [source, task('numeric#0', 'edge', { received: 1, filtered: 1 })] }),
  );
  expect(lines[0]).toContain('took in 1 message.');
  expect(lines).toContain('  numeric#0 filtered out 1 of 1');
});
