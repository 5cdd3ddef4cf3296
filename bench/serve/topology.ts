// A small topology for each of many sites: it parses, filters and smooths the readings on the site's own topic.
import { topology } from 'freshet';
import { fromMqtt, isNumeric, kalman, senmlParse, series, toMqtt } from 'freshet/operators';
import { filter } from 'rxjs';

export const site = (name: string) =>
  topology(name, (t) =>
    t
      .source('sensors', fromMqtt(`${name}/#`))
      .pipe('parse', senmlParse())
      .pipe('numbers', filter(isNumeric))
      .keyBy(series)
      .pipe('kalman', kalman())
      .sink('smoothed', toMqtt({ topic: `results/${name}` })),
  );
