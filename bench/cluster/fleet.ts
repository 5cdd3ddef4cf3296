// Every gateway sends a tick a second to one server, so that all of them are in one region.
import { topology } from 'freshet';
import { ticks, toMqtt } from 'freshet/operators';

export default topology('fleet', (t) => {
  t.source('ticks', ticks({ everyMs: 1_000 }), { onEach: 'gateway' }).sink('out', toMqtt(), { on: 'server' });
});
