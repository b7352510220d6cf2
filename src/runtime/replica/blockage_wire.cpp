// Blockages and deadlocks as the bytes of a notice.

#include <utility>

#include "runtime/replica/blockage.hpp"

namespace rondo {
namespace {

// Field by field, since reports are compared as bytes, and a Device has padding.
void put_device(WireWriter& writer, Device device) {
  writer.put(device.kind);
  writer.put(device.index);
}

Device take_device(WireReader& reader) { return {reader.take<DeviceKind>(), reader.take<int>()}; }

void put_meeting(WireWriter& writer, const Meeting& meeting) {
  writer.put_text(meeting.key);
  writer.put(meeting.is_from_any);
  for (const Device end : {meeting.from, meeting.to}) put_device(writer, end);
  writer.put(meeting.group ? meeting.group->size() : 0);
  if (!meeting.group) return;
  for (const Device device : meeting.group->devices()) put_device(writer, device);
  writer.put_text(meeting.group->name());
}

Meeting take_meeting(WireReader& reader) {
  Meeting meeting;
  meeting.key = reader.take_text();
  meeting.is_from_any = reader.take<bool>();
  meeting.from = take_device(reader);
  meeting.to = take_device(reader);
  std::vector<Device> devices(reader.take<std::size_t>());
  if (devices.empty()) return meeting;
  for (Device& device : devices) device = take_device(reader);
  meeting.group = Group(std::string(reader.take_text()), std::move(devices));
  return meeting;
}

void put_wait(WireWriter& writer, const Blockage::Wait& wait) {
  put_meeting(writer, wait.meeting);
  writer.put_text(wait.name);
  writer.put(wait.is_offered);
  writer.put(wait.is_queued);
  writer.put(wait.callers.size());
  for (const auto& [participant, words] : wait.callers) {
    writer.put(participant);
    writer.put_text(words);
  }
  writer.put(wait.lacks.size());
  for (const std::vector<std::size_t>& participants : wait.lacks) {
    writer.put(participants.size());
    for (const std::size_t participant : participants) writer.put(participant);
  }
}

Blockage::Wait take_wait(WireReader& reader) {
  Blockage::Wait wait;
  wait.meeting = take_meeting(reader);
  wait.name = reader.take_text();
  wait.is_offered = reader.take<bool>();
  wait.is_queued = reader.take<bool>();
  for (auto callers = reader.take<std::size_t>(); callers > 0; --callers) {
    const auto participant = reader.take<std::size_t>();
    wait.callers[participant] = reader.take_text();
  }
  wait.lacks.resize(reader.take<std::size_t>());
  for (std::vector<std::size_t>& participants : wait.lacks) {
    participants.resize(reader.take<std::size_t>());
    for (std::size_t& participant : participants) participant = reader.take<std::size_t>();
  }
  return wait;
}

}  // namespace

void Blockage::write(WireWriter& writer) const {
  writer.put(members.size());
  for (const Blocked& member : members) {
    put_device(writer, member.device);
    writer.put(member.turn);
    writer.put_text(member.returned_as);
  }
  writer.put(waits.size());
  for (const Wait& wait : waits) put_wait(writer, wait);
}

Blockage Blockage::read(WireReader& reader) {
  Blockage blockage;
  blockage.members.resize(reader.take<std::size_t>());
  for (Blocked& member : blockage.members) {
    member.device = take_device(reader);
    member.turn = reader.take<std::uint64_t>();
    member.returned_as = reader.take_text();
  }
  blockage.waits.resize(reader.take<std::size_t>());
  for (Wait& wait : blockage.waits) wait = take_wait(reader);
  return blockage;
}

void Deadlock::write(WireWriter& writer) const {
  writer.put_status(cause);
  writer.put(members.size());
  for (const auto& [device, turn] : members) {
    put_device(writer, device);
    writer.put(turn);
  }
  writer.put(debts.size());
  for (const Debt& debt : debts) {
    put_meeting(writer, debt.meeting);
    writer.put(debt.participant);
    writer.put(debt.uses);
  }
}

Deadlock Deadlock::read(WireReader& reader) {
  Deadlock deadlock;
  deadlock.cause = reader.take_status();
  for (auto members = reader.take<std::size_t>(); members > 0; --members) {
    const Device device = take_device(reader);
    deadlock.members[device] = reader.take<std::uint64_t>();
  }
  deadlock.debts.resize(reader.take<std::size_t>());
  for (Debt& debt : deadlock.debts) {
    debt.meeting = take_meeting(reader);
    debt.participant = reader.take<std::size_t>();
    debt.uses = reader.take<std::size_t>();
  }
  return deadlock;
}

}  // namespace rondo
