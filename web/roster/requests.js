// Requests to take a patient over or to record a death: how each reads, and answering them.
import {get, send, withoutIdNumbers} from '../core/api.js';
import {count, counted, dotted} from '../core/format.js';
import {t} from '../core/language.js';
import {redraw} from '../core/router.js';
import {hospitalEntry, hospitalName, session} from '../core/session.js';
import {patientLink} from '../patient/summary.js';
import {ask, toast} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {aside, button, input, labelled, notice} from '../ui/widgets.js';

/** Counting reads all of the reader's patients, so not every page does it again. */
const RECOUNT_MS = 120000;

let waiting = {by: {}, at: 0, badge: h('span', 'count')};

function ownCount() {
  if (waiting.by !== session.self) waiting = {by: session.self, at: 0, badge: h('span', 'count')};
  return waiting;
}

/** @param {Params} params */
export async function requestsToAnswer(params) {
  const {badge} = ownCount();
  waiting.at = Date.now();
  const page = await get('/v1/transfers', {...params, side: 'to_answer'});
  fill(badge, page.total > 0 && count(page.total));
  return page;
}

/** How many await the reader's answer. It is empty if none do, or until that is known. */
export function waitingBadge() {
  // The page that is being drawn may count them itself. If this fails, the hand-overs page says why.
  setTimeout(() => {
    if (waiting.by === session.self && Date.now() - waiting.at > RECOUNT_MS)
      requestsToAnswer({limit: 1}).catch(() => {});
  });
  return ownCount().badge;
}

/** The next page counts afresh. */
export const forgetCount = () => (waiting.at = 0);

/** Villages share names, so one outside the reader's tree has its code too.
 * @param {string} hospital @param {string} [name] */
export const partyName = (hospital, name) =>
  hospitalEntry(hospital) || !name || hospital.endsWith(name)
    ? hospitalName(hospital)
    : t(`${name}（${hospital}）`, `${name} (${hospital})`);

/** @param {Row} request */
export function requestText({event, hospital, hospital_name}) {
  const asker = partyName(hospital, hospital_name);
  return event === 'died'
    ? t(`${asker}报告患者死亡`, `${asker} reports the patient’s death`)
    : t(`${asker}申请接管`, `${asker} asks to take the patient over`);
}

/** @param {Row} request */
export const requestDetails = ({time, doctor, reason, standing}) =>
  dotted(
    time.slice(0, 10),
    doctor,
    reason,
    standing === 'unconfirmed' && t('旧版本登记，尚未确认', 'stored by 1.0.0, and unconfirmed'),
  );

/** @param {Row[]} requests */
function effectsOfAccepting(requests) {
  const deaths = requests.filter(({event}) => event === 'died').length;
  const claims = requests.length - deaths;
  return [
    claims > 0 &&
      t(
        `${claims} 位患者将改由申请的机构管理，对方可查看其全部记录。`,
        `${counted(claims, 'patient')} will be managed by the hospital that asks, which can then read all their records.`,
      ),
    deaths > 0 &&
      t(
        `${deaths} 位患者将登记为死亡，不再随访。`,
        `${counted(deaths, 'patient')} will be recorded as dead, and leave every list.`,
      ),
  ];
}

/** @param {'accept' | 'decline'} answer @param {Row[]} requests */
const answerText = (answer, requests) =>
  answer === 'decline'
    ? t('退回', 'Decline')
    : requests.every(({event}) => event === 'died')
      ? t('确认死亡', 'Confirm the death')
      : t('同意', 'Accept');

/** An answer is final, so it is always confirmed. @param {'accept' | 'decline'} answer @param {Row[]} requests */
export function askToAnswer(answer, requests) {
  const [first] = requests;
  const effects =
    answer === 'accept'
      ? effectsOfAccepting(requests)
      : [t('退回后，申请不会生效。', 'What is declined takes no effect.')];
  ask(
    answerText(answer, requests),
    [
      h(
        'strong',
        '',
        requests.length > 1
          ? t(`共 ${requests.length} 条申请`, counted(requests.length, 'request'))
          : dotted(first.name, requestText(first)),
      ),
      effects.map((text) => text && h('p', '', text)),
      aside(t('答复后不能更改。', 'An answer is final.')),
      labelled(
        t('说明（可不填，对方可见）', 'Reason (optional; the sender sees it)'),
        input({name: 'reason'}),
      ),
    ],
    async ({reason = ''}) => {
      const {answered, refused, results} = await send('POST', `/v1/transfers/${answer}`, {
        json: {ids: requests.map(({id}) => id)},
        params: {reason: withoutIdNumbers(reason)},
        slow: true,
      });
      forgetCount();
      redraw();
      const error = results.find((/** @type {Row} */ result) => result.error)?.error;
      toast(
        dotted(
          answered && t(`已答复 ${answered} 条`, `${answered} answered`),
          refused && t(`${refused} 条未能答复`, `${refused} could not be answered`),
          error?.detail,
        ),
        refused ? 'bad' : 'good',
      );
    },
    answer === 'accept' && requests.some(({event}) => event === 'died') ? 'danger' : 'primary',
  );
}

/** @param {Row} request */
export const answerButtons = (request) =>
  /** @type {const} */ (['accept', 'decline']).map((answer) =>
    button(answerText(answer, [request]), () => askToAnswer(answer, [request]), 'small'),
  );

/** @param {Row} request @param {boolean} [named] whether to say which patient it is about */
export const requestNotice = (request, named = false) =>
  notice(
    'warn',
    request.event === 'died'
      ? t('死亡待确认', 'Death to be confirmed')
      : t('交接待同意', 'Hand-over pending'),
    named && patientLink(request),
    h('div', '', requestText(request), aside(requestDetails(request))),
    request.can_answer
      ? h('div', 'actions', answerButtons(request))
      : request.standing === 'pending' && h('p', '', pendingText()),
  );

export const pendingText = () =>
  t(
    '尚未生效：要等现在管理这位患者的机构或其上级同意。',
    'It is not in force until the hospital that has the patient, or one above it, accepts it.',
  );
