return cjson.encode(operations[ARGV[1]](cjson.decode(ARGV[2])) or false)
