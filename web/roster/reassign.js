// Moving a leaver's patients to another doctor or hospital. A dry run's count is confirmed first.
import {Problem, send} from '../core/api.js';
import {count, counted, dotted} from '../core/format.js';
import {t} from '../core/language.js';
import {redraw} from '../core/router.js';
import {coversSeveral, hospitalChoices, hospitalEntry, hospitalName} from '../core/session.js';
import {ask, toast} from '../ui/actions.js';
import {fill, h} from '../ui/dom.js';
import {facts, labelled, notice, select} from '../ui/widgets.js';
import {doctorBox} from './doctors.js';

/** @param {Row} json @param {boolean} dry_run */
const reassign = (json, dry_run) =>
  send('POST', '/v1/reassignments', {json, params: {dry_run}, slow: true});

/** @param {Row} json @param {number} patients */
function askToConfirm(json, patients) {
  const {hospital, doctor, to_hospital = hospital, to_doctor} = json;
  ask(
    t('确认移交', 'Reassign them'),
    [
      notice(
        'info',
        t(
          `将从今天起移交 ${count(patients)} 位患者`,
          `${counted(patients, 'patient')} will be reassigned from today`,
        ),
      ),
      facts([
        [t('移出', 'From'), dotted(hospitalName(hospital), doctor ?? t('全部患者', 'everyone'))],
        [
          t('接收', 'To'),
          dotted(hospitalName(to_hospital), to_doctor ?? t('未指定医生', 'no doctor')),
        ],
      ]),
    ],
    async () => {
      const {patients: all, pending} = await reassign(json, false);
      redraw();
      const done = t(`已移交 ${count(all - pending)} 人`, `${count(all - pending)} reassigned`);
      const waiting = t(`另有 ${pending} 人待对方同意`, `${pending} more wait to be accepted`);
      toast(dotted(done, pending && waiting), pending ? 'warn' : 'good');
    },
    'primary',
  );
}

/** @param {string} [hospital] @param {string} [doctor] */
export function askToReassign(hospital, doctor) {
  const leaver = h('div');
  /** @param {string} [at] */
  const offerLeavers = (at) =>
    fill(
      leaver,
      doctorBox(
        t('原责任医生（不填则为该机构的全部患者）', 'Their doctor (blank for all its patients)'),
        {name: 'doctor', value: doctor},
        at,
      ),
    );
  offerLeavers(hospital);
  // A township's list is mostly of its villages' patients, so the hospital has to be chosen.
  const sole = hospitalEntry(hospital)?.children.length ? '' : hospital;
  const from = select('hospital', [['', ''], ...hospitalChoices()], sole, offerLeavers);
  from.required = true;
  const targets = [['', t('不变', 'The same')], ...hospitalChoices()];
  ask(
    t('批量移交', 'Reassign'),
    [
      h(
        'p',
        '',
        t(
          '医生离岗或卫生室撤并时，把患者一次交给接手的人。核对人数后才会移交。',
          'When a doctor leaves or a clinic closes, this hands its patients on. Nothing changes until you have seen how many.',
        ),
      ),
      coversSeveral() &&
        labelled(t('原机构（不含下级）', 'Their hospital (not those below)'), from),
      leaver,
      coversSeveral() && labelled(t('接收机构', 'New hospital'), select('to_hospital', targets)),
      doctorBox(t('新责任医生', 'New doctor'), {name: 'to_doctor'}),
    ],
    async (values) => {
      /** @type {Row} */
      const json = {hospital, ...values};
      if (!json.to_doctor && (json.to_hospital ?? json.hospital) === json.hospital)
        throw new Problem(422, {title: t('请填写新责任医生', 'Name the new doctor')});
      const {patients} = await reassign(json, true);
      if (!patients) {
        throw new Problem(422, {
          title: t('没有这样的患者', 'There are no such patients'),
          hint: t('请核对原机构和医生姓名。', 'Check the hospital and the doctor’s name.'),
        });
      }
      askToConfirm(json, patients);
    },
    'primary',
    t('先核对人数', 'Count them first'),
  );
}
