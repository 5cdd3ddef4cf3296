// Sounds a siren when a cold room's probe is too warm or silent, and keeps each room's history.
import { topology, type TopologyBuilder } from 'freshet';
import { annotate, fromMqtt, senmlParse, toMqtt } from 'freshet/operators';
import { silence, threshold, tumblingWindow } from 'freshet/operators';
import { filter, map, pipe } from 'rxjs';
import rooms from './rooms.csv';
import { probes } from './simulator.js';
import * as site from './site.js';

const TOPICS = ['zigbee2mqtt/:device', 'tele/:device/SENSOR'];

function coldRoom(t: TopologyBuilder): void {
  const readings = t
    .source('probes', fromMqtt(TOPICS, { exclude: 'zigbee2mqtt/bridge/#' }), { on: 'edge' })
    .pipe('parse', senmlParse({ sensorField: 'device', timezone: site.timezone }))
    .pipe('temperatures', pipe(filter(site.isTemperature), map(site.inCelsius)))
    .pipe('rooms', annotate({ table: rooms, select: ['room'], onMiss: 'drop' }))
    .keyBy((reading) => reading.sensor);

  const alerts = readings
    .pipe('warm', threshold({ above: 8, holdMs: site.holdMs, hysteresis: 0.5 }))
    .merge(readings.pipe('silent', silence({ afterMs: site.silentMs })));
  alerts.sink('siren', toMqtt({ topic: 'cold-room/siren' }), { on: 'edge' });
  alerts.buffer('for-webhook').sink('webhook', site.webhook);

  const averages = readings
    .keyBy((reading) => reading.fields!.room!)
    .pipe('averages', tumblingWindow({ sizeMs: site.windowMs, latenessMs: site.latenessMs }));
  averages.buffer('for-postgres').sink('postgres', site.postgres);
  averages.buffer('for-influx').sink('influx', site.influx);
}

export default topology('cold-room', coldRoom, { simulate: probes(site.timezone) });
