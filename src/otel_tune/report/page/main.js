// Starts the parts of the page. They know each other only through the store.

import { showFilter } from "./find/bar.js";
import { showTrail } from "./find/trail.js";
import { showTrials } from "./find/trials.js";
import { followAppearance } from "./kit/appearance.js";
import { byId, reveal } from "./kit/dom.js";
import { showProfile } from "./profile/profile.js";
import { loadRun } from "./run/load.js";
import { Store } from "./run/store.js";
import { showSettings } from "./settings/settings.js";
import { showActions } from "./summary/actions.js";
import { showDriver } from "./summary/driver.js";
import { showFindings } from "./summary/findings.js";
import { showSummary } from "./summary/summary.js";
import { controlTimeline } from "./timeline/controls.js";
import { Timeline } from "./timeline/timeline.js";
import { showTrial } from "./trial/detail.js";

const run = await loadRun();
const store = new Store(run);
byId("report").ariaBusy = "false";
showSummary(run);
showFindings(store);
showActions(run);
showFilter(store);
showTrail(store);
showTrial(store);
showProfile(store);
showSettings(store);
showTrials(store);
showDriver(run);
controlTimeline(new Timeline(store));
followAppearance();
reveal(store.state.at);
