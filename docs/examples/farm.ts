import { topology } from 'freshet';
import { fromMqtt, lorawanDecode, lorawanParse, toMqtt } from 'freshet/operators';

export default topology('farm', (t) => {
  t.source('network', fromMqtt('v3/+/devices/+/up'))
    .pipe('uplinks', lorawanParse())
    .pipe('decode', lorawanDecode())
    .sink('out', toMqtt());
});
