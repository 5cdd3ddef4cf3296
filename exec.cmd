@rem `npm start` uses the exec of sh, so that signals reach Freshet. This stands in for it on Windows.
@%*
