// Soil probes in Home Assistant. Each gateway runs its own ChirpStack, so a frame can arrive several times.
import { topology, type TopologyBuilder } from 'freshet';
import { dedupe, fromMqtt, isNumeric, lorawanDecode, lorawanParse, series } from 'freshet/operators';
import { strongerSignal, threshold, toHomeAssistant } from 'freshet/operators';
import type { NumericReading, Uplink } from 'freshet/operators';
import { filter } from 'rxjs';
import codec from './codec.js.txt';
import { soilProbes } from './simulator.js';

const UNITS: Record<string, string> = { temperature: '°C', moisture: '%', battery: 'V' };

// #region topology
const bestCopy = { id: (up: Uplink) => up.frameId, merge: strongerSignal, withinMs: 60_000, waitMs: 1_000 };
const isMoisture = ({ name }: NumericReading) => name === 'moisture';
const entity = ({ name, unit }: NumericReading) => ({ unit_of_measurement: unit ?? UNITS[name] });

function orchard(t: TopologyBuilder): void {
  const readings = t
    .source('network', fromMqtt('application/+/device/+/event/+'))
    .pipe('uplinks', lorawanParse())
    .keyBy(({ sensor }) => sensor)
    .pipe('best', dedupe<Uplink>(bestCopy))
    .pipe('decode', lorawanDecode({ codec }))
    .pipe('numbers', filter(isNumeric));
  readings.sink('values', toHomeAssistant({ entity }));

  readings
    .pipe('moisture', filter(isMoisture))
    .keyBy(series)
    .pipe('dry', threshold({ below: 20, hysteresis: 2 }))
    .sink('alerts', toHomeAssistant());
}
// #endregion

export default topology('orchard', orchard, { simulate: soilProbes });
