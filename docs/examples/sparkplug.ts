import { topology } from 'freshet';
import { edgeNodeOf, fromMqtt, sparkplugParse, toMqtt } from 'freshet/operators';

export default topology('plant', (t) => {
  t.source('plant', fromMqtt('spBv1.0/#'))
    .keyBy(edgeNodeOf)
    .pipe('metrics', sparkplugParse({ rebirth: true }))
    .sink('out', toMqtt());
});
