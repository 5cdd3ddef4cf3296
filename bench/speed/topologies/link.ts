// Small tuples from one node to another, as fast as the link takes them.
import { topology } from 'freshet';
import { bursts, expand, nowhere, setting, stopwatch } from './probe.js';
import { smallTuple } from './small-tuple.js';

const [warmUp, tuples] = [setting('WARM_UP'), setting('TUPLES')];

export default topology('link', (t) => {
  t.source('bursts', bursts(tuples), { on: 'edge' })
    .pipe('make', expand(smallTuple), { on: 'edge' })
    .pipe(
      'time',
      stopwatch(warmUp, tuples, ({ value }, index) => value === smallTuple(index).value),
      { on: 'cloud' },
    )
    .sink('none', nowhere, { on: 'cloud' });
});
