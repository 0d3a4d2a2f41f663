# A project outside Stylet's, which uses each way of linking.
cmake_minimum_required(VERSION 3.18)
project(Outside C)
find_package(DynamoRIO ${WANTED} REQUIRED)

add_library(shared_client SHARED client.c)
configure_DynamoRIO_client(shared_client)
use_DynamoRIO_extension(shared_client ${EXTENSION})
use_DynamoRIO_extension(shared_client drcontainers)
target_link_libraries(shared_client PRIVATE m)

add_library(static_client STATIC client.c)
configure_DynamoRIO_static_client(static_client)
use_DynamoRIO_extension(static_client drmgr_static)

add_executable(with_client program.c)
configure_DynamoRIO_static(with_client)
use_DynamoRIO_static_client(with_client static_client)
target_link_libraries(with_client m)

add_executable(alone program.c)
configure_DynamoRIO_standalone(alone)
DynamoRIO_add_rel_rpaths(alone dynamorio)

add_executable(front_end ../../../../examples/front_end.c)
target_link_libraries(front_end drinjectlib drconfiglib drfrontendlib)

add_executable(decoder decoder.c)
configure_DynamoRIO_decoder(decoder)
