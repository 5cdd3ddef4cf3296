// Publishes the highest temperature that each fridge has reached.
import { topology } from 'freshet';
import { fromMqtt, isNumeric, senmlParse, toMqtt, type NumericReading } from 'freshet/operators';
import { filter, scan } from 'rxjs';

const isTemperature = (reading: NumericReading) => reading.name === 'temperature';
const warmer = (a: NumericReading, b: NumericReading) => (b.value > a.value ? b : a);

export default topology('fridge', (t) => {
  t.source('fridges', fromMqtt('fridges/+'))
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .pipe('temperatures', filter(isTemperature))
    .keyBy((reading) => reading.sensor)
    .pipe('warmest', scan(warmer))
    .sink('peaks', toMqtt());
});
