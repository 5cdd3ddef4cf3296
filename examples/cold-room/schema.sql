-- One row for each room and five minutes. The key keeps a repeat out, and lets late readings amend their row.
CREATE TABLE IF NOT EXISTS room_temperature (
  time timestamptz NOT NULL,
  room text NOT NULL,
  mean double precision NOT NULL,
  min double precision NOT NULL,
  max double precision NOT NULL,
  count integer NOT NULL,
  PRIMARY KEY (room, time)
);

-- A Grafana time series panel, with a line for each room:
--   SELECT time, room AS metric, mean FROM room_temperature WHERE $__timeFilter(time) ORDER BY time
