# A producer and a worker, written as for beanstalkd. Usage: mail_worker.rb HOST:PORT
require 'beaneater'

producer = Beaneater.new(ARGV[0])
tube = producer.tubes['mail']
tube.put('last', pri: 30)
tube.put('poison', pri: 20)
tube.put('flaky', pri: 10)
tube.put('later', delay: 3600)

class Flaky < StandardError; end

worker = Beaneater.new(ARGV[0])
worker.jobs.register('mail', retry_on: [Flaky]) do |job|
  puts "#{job.body} #{job.stats.releases}"
  raise Flaky if job.body == 'flaky' && job.stats.releases.zero?
  raise 'poison' if job.body == 'poison'
  worker.jobs.stop! if job.body == 'last'
end
worker.jobs.process!(release_delay: 0)

puts "buried #{tube.peek(:buried).body}, kicked #{tube.kick(5)[:id]}"
puts "ready #{tube.stats.current_jobs_ready}, delayed #{producer.stats.current_jobs_delayed}"
puts producer.tubes.all.map(&:name).join(' ')
