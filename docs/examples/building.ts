// The code of docs/recipes.md: averages and alerts for thermometers that publish JSON on sensors/ROOM/DEVICE.
import { topology } from 'freshet';
import { fromMqtt, homeSensors, isNumeric, senmlParse, silence, threshold } from 'freshet/operators';
import { toInflux, toMqtt, toPostgres, toWebhook, tumblingWindow } from 'freshet/operators';
import { filter } from 'rxjs';

export default topology(
  'building',
  (t) => {
    // #region read
    const temperatures = t
      .source('devices', fromMqtt('sensors/:room/:device'))
      .pipe('parse', senmlParse())
      .pipe('numbers', filter(isNumeric))
      .pipe(
        'temperatures',
        filter(({ name }) => name === 'temperature'),
      );
    // #endregion

    // #region average
    const averages = temperatures
      .keyBy((reading) => reading.fields!.room!)
      .pipe('averages', tumblingWindow({ sizeMs: 300_000 }));
    averages.sink('rooms', toMqtt());
    // #endregion

    // #region alerts
    const byDevice = temperatures.keyBy((reading) => reading.sensor);
    const hot = byDevice.pipe('hot', threshold({ above: 30, holdMs: 60_000, hysteresis: 1 }));
    const silent = byDevice.pipe('silent', silence({ afterMs: 900_000 }));
    hot
      .merge(silent)
      .buffer('for-webhook')
      .sink('webhook', toWebhook({ url: { env: 'WEBHOOK_URL' } }));
    // #endregion

    // #region postgres
    averages.buffer('for-postgres').sink(
      'postgres',
      toPostgres({
        url: { env: 'DATABASE_URL' },
        table: 'averages',
        row: ({ start, key, mean }) => ({ time: start, room: key, celsius: mean }),
      }),
    );
    // #endregion

    // #region influx
    temperatures
      .buffer('for-influx')
      .sink('influx', toInflux({ url: { env: 'INFLUX_URL' }, database: 'building' }));
    // #endregion
  },
  { simulate: homeSensors() },
);
